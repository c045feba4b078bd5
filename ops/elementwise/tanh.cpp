#include "ops/elementwise/logistic.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck {

Array tanh_slope(const Array& x) {
    const Array tail = exp(abs(x) * -2);
    const auto from_output = [&x] {
        const Array y = saved(tanh(x));
        return either(1 - square(y), {[&y] { return (1 + y) * (1 - y); }});
    };
    return either(4 * tail / square(1 + tail), {from_output});
}

namespace {

const Registered<UnaryOp> tanh_op(Unary{
    .name = "tanh",
    .summary = "The hyperbolic tangent.",
    .definition = [](Real x, const Call&) { return tanh(x); },
    .value = [](const Array& x, const Call&) { return tanh(x); },
    .slope = [](const Array& x, const Call&) { return tanh_slope(x); },
    .bend =
        [](const Array& x, const Call&) {
            const Array y = saved(tanh(x));
            const Array slope = tanh_slope(x);
            // The product rule on (1 + y)(1 - y) forms 2y as a difference.
            return either(y * -2, {[&y] { return (1 - y) - (1 + y); }}) * slope;
        },
});

} // namespace
} // namespace gradcheck
