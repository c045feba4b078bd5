#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

#include <algorithm>

namespace gradcheck::slice_op {
namespace {

using Type = Attribute::Type;

class Slice : public GatheringOp {
  public:
    Slice()
        : GatheringOp(
              {"slice",
               "layout",
               "`x[start:stop:step]` along an axis, by Python's rules.",
               {{"x"}},
               {{"axis", Type::integer, 0, "The axis to slice."},
                {"start", Type::integer, 0, "The first index; a negative one counts from the end."},
                {"stop", Type::integer, {}, "The index to stop before; the end if unset."},
                {"step", Type::integer, 1, "Positive."}},
               true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 1);
        Shape shape = call.shape("x");
        Index& size = shape[resolve_axis(call, "axis", shape.size())];
        const Index step = call.attr("step").integer();
        if (step < 1) {
            refuse_value(call, "step", "positive");
        }
        const auto bound = [&](const char* name) {
            const Index given = call.attr(name).is_null() ? size : call.attr(name).integer();
            return (call.attrs[name] = std::clamp<Index>(given < 0 ? given + size : given, 0, size))
                .integer();
        };
        const Index start = bound("start");
        const Index span = bound("stop") - start;
        size = span > 0 ? (span - 1) / step + 1 : 0;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        Index& index = at[call.attr("axis").integer()];
        index = call.attr("start").integer() + index * call.attr("step").integer();
        return terms.read(0, ravel(at, call.shape("x")));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {take(in["x"], call.attr("axis").integer(), chosen(call))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Index axis = call.attr("axis").integer();
        return {call, {{"x", scatter_sum(gy[0], axis, chosen(call), in["x"].size(axis))}}};
    }

  private:
    static std::vector<Index> chosen(const Call& call) {
        std::vector<Index> indices;
        const Index stop = call.attr("stop").integer();
        const Index step = std::min(call.attr("step").integer(), stop);
        for (Index index = call.attr("start").integer(); index < stop; index += step) {
            indices.push_back(index);
        }
        return indices;
    }
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(1));
    const std::size_t axis = sketch.choice(std::ssize(shape));
    const Index size = shape[axis];
    sketch.input("x", shape, any_value);
    sketch.attribute("axis", spelled(sketch, axis, shape.size()));
    sketch.attribute("start", sketch.one_of<Index>({1, 0, size / 2, -2, -size - 1, size}));
    sketch.attribute("stop", sketch.one_of<Value>({{}, size - 1, -1, size / 2 + 1, size + 2}));
    sketch.attribute("step", sketch.one_of<Index>({1, 2, 3, size + 1}));
}

const Catalogued<Slice> entry(recipe);

} // namespace
} // namespace gradcheck::slice_op
