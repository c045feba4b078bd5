#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"

namespace gradcheck::prelu_op {
namespace {

Shape slope_shape(const Call& call) {
    const Shape& x = call.shape("x");
    const Index slopes = element_count(call.shape("w"));
    if (call.shape("w").size() > 1 || (slopes != 1 && (x.size() < 2 || slopes != x[1]))) {
        refuse_shape(call, "w", "one slope, or one for each entry of axis 1 of x");
    }
    Shape shape(x.size(), 1);
    if (slopes != 1) {
        shape[1] = slopes;
    }
    return shape;
}

const Binary formulas{
    .name = "prelu",
    .summary =
        "`x` where `x > 0`, else `w * x`. `w` has one slope, or one for each entry of axis 1.",
    .inputs = {{"x"}, {"w"}},
    .second_shape = slope_shape,
    .definition = [](Real x, Real w) { return x < 0 ? w * x : x; },
    .value = [](const Array& x, const Array& w) { return branch(x, 0, w * x, x); },
    .by_a = [](const Array& g, const Array& x, const Array& w) { return branch(x, 0, g * w, g); },
    .by_b = [](const Array& g, const Array& x, const Array&) { return branch(x, 0, g * x, {}); },
    .by_ab = [](const Array& x, const Array&) { return branch(x, 0, constant(x, 1), {}); },
};

void recipe(Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.rank());
    const bool shared = shape.size() < 2 || sketch.flag();
    sketch.input("x", shape);
    sketch.input("w", {shared ? 1 : shape[1]});
}

const Catalogued<BinaryOp> entry(formulas, recipe);

} // namespace
} // namespace gradcheck::prelu_op
