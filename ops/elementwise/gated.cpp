// Activations of two operands.

#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/logistic.hpp"

namespace gradcheck {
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

const Registered<BinaryOp> prelu(Binary{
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
});

const Registered<BinaryOp> swiglu(Binary{
    .name = "swiglu",
    .summary = "`silu(gate) * up`.",
    .inputs = {{"gate"}, {"up"}},
    .definition = [](Real gate, Real up) { return gate * sigmoid(gate) * up; },
    .value = [](const Array& gate, const Array& up) { return saved(Logistic(gate).silu()) * up; },
    .by_a = [](const Array& g, const Array& gate,
               const Array& up) { return saved(g * up) * saved(Logistic(gate).silu_slope()); },
    .by_b = [](const Array& g, const Array& gate,
               const Array&) { return g * saved(Logistic(gate).silu()); },
    .by_aa = [](const Array& gate,
                const Array& up) { return saved(up * Logistic(gate).silu_bend()); },
    .by_ab = [](const Array& gate, const Array&) { return saved(Logistic(gate).silu_slope()); },
});

} // namespace
} // namespace gradcheck
