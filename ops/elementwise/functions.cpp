// The functions of a maths library.

#include <gradcheck/elementwise.hpp>

namespace gradcheck {
namespace {

const Domain positive{0.0625, 1};
const Constant two_over_root_pi{0x1.20dd750429b6dp+0, 0x1.1ae3a914fed80p-56};

Array expm1_slope(const Array& x, const Call& /*call*/) {
    return either(exp(x), {[&x] { return saved(expm1(x)) + 1; }});
}

Array erf_slope(const Array& x, const Call& /*call*/) { return exp(-square(x)) * two_over_root_pi; }

const Registered<UnaryOp> neg_op(Unary{
    .name = "neg",
    .summary = "`-x`.",
    .definition = [](Real x, const Call&) { return -x; },
    .value = [](const Array& x, const Call&) { return -x; },
    .slope = [](const Array& x, const Call&) { return constant(x, -1); },
});

const Registered<UnaryOp> exp_op(Unary{
    .name = "exp",
    .summary = "`e^x`.",
    .definition = [](Real x, const Call&) { return exp(x); },
    .value = [](const Array& x, const Call&) { return exp(x); },
    .slope = [](const Array& x, const Call&) { return exp(x); },
    .bend = [](const Array& x, const Call&) { return saved(exp(x)); },
});

const Registered<UnaryOp> expm1_op(Unary{
    .name = "expm1",
    .summary = "`e^x - 1`, accurate near 0.",
    .definition = [](Real x, const Call&) { return expm1(x); },
    .value = [](const Array& x, const Call&) { return expm1(x); },
    .slope = expm1_slope,
    .bend = [](const Array& x, const Call& call) { return saved(expm1_slope(x, call)); },
});

const Registered<UnaryOp> log_op(Unary{
    .name = "log",
    .summary = "The natural logarithm.",
    .domain = positive,
    .definition = [](Real x, const Call&) { return log(x); },
    .value = [](const Array& x, const Call&) { return log(x); },
    .slope = [](const Array& x, const Call&) { return 1 / x; },
    .bend = [](const Array& x, const Call&) { return -square(saved(1 / x)); },
});

const Registered<UnaryOp> log1p_op(Unary{
    .name = "log1p",
    .summary = "`log(1 + x)`, accurate near 0.",
    .domain = {-0.9375, 1},
    .definition = [](Real x, const Call&) { return log1p(x); },
    .value = [](const Array& x, const Call&) { return log1p(x); },
    .slope = [](const Array& x, const Call&) { return 1 / saved(1 + x); },
    .bend = [](const Array& x, const Call&) { return -square(saved(1 / saved(1 + x))); },
});

const Registered<UnaryOp> sqrt_op(Unary{
    .name = "sqrt",
    .summary = "The square root.",
    .domain = positive,
    .definition = [](Real x, const Call&) { return sqrt(x); },
    .value = [](const Array& x, const Call&) { return sqrt(x); },
    .slope = [](const Array& x, const Call&) { return 0.5 / saved(sqrt(x)); },
    .bend =
        [](const Array& x, const Call&) {
            const Array inverse = 1 / saved(sqrt(x));
            return inverse * -0.25 * square(inverse);
        },
});

const Registered<UnaryOp> rsqrt_op(Unary{
    .name = "rsqrt",
    .summary = "`1 / sqrt(x)`.",
    .domain = positive,
    .definition = [](Real x, const Call&) { return 1 / sqrt(x); },
    .value = [](const Array& x, const Call&) { return rsqrt(x); },
    .slope =
        [](const Array& x, const Call&) {
            const Array y = saved(rsqrt(x));
            return y * -0.5 * square(y);
        },
    .bend =
        [](const Array& x, const Call&) {
            const Array y = saved(rsqrt(x));
            return y * 0.75 * square(square(y));
        },
});

const Registered<UnaryOp> sin_op(Unary{
    .name = "sin",
    .summary = "The sine.",
    .definition = [](Real x, const Call&) { return sin(x); },
    .value = [](const Array& x, const Call&) { return sin(x); },
    .slope = [](const Array& x, const Call&) { return cos(x); },
    .bend = [](const Array& x, const Call&) { return -saved(sin(x)); },
});

const Registered<UnaryOp> cos_op(Unary{
    .name = "cos",
    .summary = "The cosine.",
    .definition = [](Real x, const Call&) { return cos(x); },
    .value = [](const Array& x, const Call&) { return cos(x); },
    .slope = [](const Array& x, const Call&) { return -sin(x); },
    .bend = [](const Array& x, const Call&) { return -saved(cos(x)); },
});

const Registered<UnaryOp> erf_op(Unary{
    .name = "erf",
    .summary = "The error function.",
    .definition = [](Real x, const Call&) { return erf(x); },
    .value = [](const Array& x, const Call&) { return erf(x); },
    .slope = erf_slope,
    .bend = [](const Array& x, const Call& call) { return saved(erf_slope(x, call)) * x * -2; },
});

} // namespace
} // namespace gradcheck
