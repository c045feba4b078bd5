#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::reverse_op {
namespace {

class Reverse : public GatheringOp {
  public:
    Reverse()
        : GatheringOp({"reverse",
                       "layout",
                       "Reverses the order of `x` along some axes.",
                       {{"x"}},
                       {{"axis",
                         Attribute::Type::integers,
                         {},
                         "One or more axes, without repeats.",
                         true}},
                       true}) {}

    void resolve(Call& call) const override {
        resolve_axes(call, "axis", call.shape("x").size());
        add_output(call, call.shape("x"));
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        const Shape& shape = call.shape("x");
        for (const Index axis : call.attr("axis").integers()) {
            at[axis] = shape[axis] - 1 - at[axis];
        }
        return terms.read(0, ravel(at, shape));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {flipped(call, in["x"])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", flipped(call, gy[0])}}};
    }

  private:
    static Array flipped(const Call& call, const Array& a) {
        Shape strides = contiguous_strides(a.shape());
        Index offset = 0;
        for (const Index axis : call.attr("axis").integers()) {
            offset += (a.size(axis) - 1) * strides[axis];
            strides[axis] = -strides[axis];
        }
        return view(a, a.shape(), strides, offset);
    }
};

void recipe(Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    sketch.input("x", sketch.sizes(rank), any_value);
    Shape axes = shuffled_axes(sketch, rank);
    axes.resize(1 + sketch.choice(static_cast<Index>(rank)));
    for (Index& axis : axes) {
        axis = spelled(sketch, axis, rank);
    }
    sketch.attribute("axis", axes);
}

const Catalogued<Reverse> entry(recipe);

} // namespace
} // namespace gradcheck::reverse_op
