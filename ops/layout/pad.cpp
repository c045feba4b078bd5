#include "ops/common/catalogued.hpp"
#include "ops/common/limits.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

#include <algorithm>

namespace gradcheck::pad_op {
namespace {

class Pad : public GatheringOp {
  public:
    Pad()
        : GatheringOp(
              {"pad",
               "layout",
               "Extends `x` at both ends of each axis.",
               {{"x"}},
               {{"padding",
                 Attribute::Type::padding,
                 {},
                 "Before and after, for every axis. A negative amount crops.",
                 true},
                {"mode",
                 Attribute::Type::word,
                 "constant",
                 "`reflect` mirrors without repeating the edge; `replicate` repeats it.",
                 false,
                 {"constant", "reflect", "replicate"}},
                {"value", Attribute::Type::number, 0.0, "Of the padding in `constant` mode."}},
               true}) {}

    void resolve(Call& call) const override {
        Shape shape = call.shape("x");
        const Shape sides = resolve_pairs(call, "padding", shape.size(), -largest_step);
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const auto [least, most] = std::minmax(sides[2 * axis], sides[2 * axis + 1]);
            if (most > 0 &&
                (mode(call) == "reflect" ? most >= shape[axis]
                                         : mode(call) == "replicate" && shape[axis] == 0)) {
                refuse_shape(call, "x",
                             mode(call) == "reflect" ? "each axis longer than its padding"
                                                     : "an edge to replicate");
            }
            if (shape[axis] + std::min<Index>(least, 0) + std::min<Index>(most, 0) < 0) {
                refuse_shape(call, "x", "as many elements as are cropped");
            }
            shape[axis] += least + most;
        }
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        const Shape sides = call.attr("padding").integers();
        for (std::size_t axis = 0; axis < at.size(); ++axis) {
            const Index last = call.shape("x")[axis] - 1;
            const Index index = at[axis] - sides[2 * axis];
            if (mode(call) == "constant" && (index < 0 || index > last)) {
                return call.attr("value").number();
            }
            at[axis] = mode(call) == "reflect" ? last - std::abs(last - std::abs(index))
                                               : std::clamp<Index>(index, 0, last);
        }
        return terms.read(0, ravel(at, call.shape("x")));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Array& x = in["x"];
        const Array inside = gathered(call, broadcast_to(constant(x, 1), x.shape()));
        return {where(inside, gathered(call, x), constant(x, call.attr("value").number()))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return {call,
                {{"x", reshape(scatter_sum(reshape(gy[0], {gy[0].size()}), 0, sources(call),
                                           in["x"].size()),
                               call.shape("x"))}}};
    }

  private:
    static const std::string& mode(const Call& call) { return call.attr("mode").word(); }

    [[nodiscard]] Arrays linear_part(const Call& call, const Named& in) const override {
        return {gathered(call, in["x"])};
    }

    static Array gathered(const Call& call, const Array& x) {
        return reshape(take(reshape(x, {x.size()}), 0, sources(call)), call.outputs[0].shape);
    }

    /// The element of x behind each of y, or -1.
    static std::vector<Index> sources(const Call& call) {
        const Shape sides = call.attr("padding").integers();
        std::vector<Index> flat{0};
        for (std::size_t axis = 0; axis < call.shape("x").size(); ++axis) {
            const Index size = call.shape("x")[axis];
            const bool reflects = mode(call) == "reflect";
            const bool replicates = mode(call) == "replicate";
            std::vector<Index> next;
            for (const Index outer : flat) {
                for (Index i = -sides[2 * axis]; i < size + sides[2 * axis + 1]; ++i) {
                    const Index before = reflects ? -i : replicates ? 0 : -1;
                    const Index after = reflects ? 2 * size - 2 - i : replicates ? size - 1 : -1;
                    const Index source = i < 0 ? before : i >= size ? after : i;
                    next.push_back(outer < 0 || source < 0 ? -1 : outer * size + source);
                }
            }
            flat = std::move(next);
        }
        return flat;
    }
};

void recipe(Sketch& sketch) {
    const std::string mode = sketch.one_of({"constant", "reflect", "replicate"});
    const Shape shape = sketch.sizes(sketch.rank(1, 5), mode == "constant" ? 0 : 1);
    // Libraries mostly pad the last axes alone.
    const std::size_t first = sketch.flag() ? some_axis(sketch, shape.size()) : 0;
    Value::List pairs;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        Shape pair(2, 0);
        for (Index& width : pair) {
            width = axis < first            ? 0
                    : sketch.choice(8) == 7 ? sketch.size()
                                            : sketch.one_of({1, 0, 2, 3});
            width = mode == "reflect" ? std::min(width, shape[axis] - 1) : width;
        }
        pairs.emplace_back(pair);
    }
    sketch.input("x", shape, any_value);
    sketch.attribute("padding", pairs);
    sketch.attribute("mode", mode);
    if (mode == "constant") {
        sketch.attribute("value", sketch.one_of({0.0, 1.5, -0.3}));
    }
}

const Catalogued<Pad> entry(recipe);

} // namespace
} // namespace gradcheck::pad_op
