// Smooth activations that are built on the logistic function.

#include "ops/elementwise/logistic.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck {
namespace {

const Registered<UnaryOp> sigmoid_op(Unary{
    .name = "sigmoid",
    .summary = "`1 / (1 + e^-x)`.",
    .definition = [](Real x, const Call&) { return sigmoid(x); },
    .value = [](const Array& x, const Call&) { return Logistic(x).value(); },
    .slope = [](const Array& x, const Call&) { return Logistic(x).slope(); },
    .bend =
        [](const Array& x, const Call&) {
            const Logistic s(x);
            return s.slope() * s.skew();
        },
});

const Registered<UnaryOp> silu(Unary{
    .name = "silu",
    .summary = "`x * sigmoid(x)`.",
    .definition = [](Real x, const Call&) { return x * sigmoid(x); },
    .value = [](const Array& x, const Call&) { return Logistic(x).silu(); },
    .slope = [](const Array& x, const Call&) { return Logistic(x).silu_slope(); },
    .bend = [](const Array& x, const Call&) { return Logistic(x).silu_bend(); },
});

/// With t = tanh(softplus x) and s = sigmoid x: t' = (1 - t^2) s.
struct Mish {
    explicit Mish(const Array& x) : s(x), softplus(saved(s.softplus())), t(saved(tanh(softplus))) {}
    [[nodiscard]] Array t_slope() const { return tanh_slope(softplus) * saved(s.softplus_slope()); }

    Logistic s;
    Array softplus;
    Array t;
};

const Registered<UnaryOp> mish(Unary{
    .name = "mish",
    .summary = "`x * tanh(softplus(x))`.",
    .definition = [](Real x, const Call&) { return x * tanh(softplus(x)); },
    .value = [](const Array& x, const Call&) { return x * Mish(x).t; },
    .slope =
        [](const Array& x, const Call&) {
            const Mish m(x);
            return m.t + x * m.t_slope();
        },
    .bend =
        [](const Array& x, const Call&) {
            const Mish m(x);
            const Array slope = m.t_slope();
            return slope * 2 + slope * x * (m.s.complement() - m.t * saved(m.s.value()) * 2);
        },
});

Array times_beta(const Array& a, const Call& call) {
    return call.attr("beta").number() == 1 ? a : a * call.attr("beta").number();
}

const Registered<UnaryOp> softplus_op(Unary{
    .name = "softplus",
    .summary = "`log(1 + e^(beta x)) / beta`, with no threshold.",
    .attributes = {{"beta", Attribute::Type::number, 1.0, "The sharpness; not 0."}},
    .rules =
        [](Call& call) {
            if (number_within(call, "beta", -1e308) == 0) {
                refuse_value(call, "beta", "other than 0");
            }
        },
    .definition =
        [](Real x, const Call& call) {
            return softplus(x * call.attr("beta").number()) / call.attr("beta").number();
        },
    .value =
        [](const Array& x, const Call& call) {
            const double beta = call.attr("beta").number();
            // Past this, beta x may overflow though the result is just x.
            const Array linear = is_below(x * -beta, -1e30);
            return where(linear, x * 1, Logistic(times_beta(x, call)).softplus() / beta);
        },
    .slope = [](const Array& x,
                const Call& call) { return Logistic(times_beta(x, call)).softplus_slope(); },
    .bend =
        [](const Array& x, const Call& call) {
            return times_beta(Logistic(times_beta(x, call)).softplus_bend(), call);
        },
});

} // namespace
} // namespace gradcheck
