#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::gelu_op {
namespace {

// Each as the sum of two doubles.
const Constant minus_root_half{-0x1.6a09e667f3bcdp-1, 0x1.bdd3413b26456p-55};
const Constant root_two_over_pi{0x1.9884533d43651p-1, -0x1.cbc0d30ebfd15p-55};
const Constant inverse_root_two_pi{0x1.9884533d43651p-2, -0x1.cbc0d30ebfd15p-56};
/// A fitted number, but part of what defines the `tanh` form, so it is exact here.
constexpr double cubic = 0.044715;

bool approximates(const Call& call) { return call.attr("approximate").word() == "tanh"; }

/// gelu = x P(x), for the normal distribution P.
struct Exact {
    const Array& x;

    [[nodiscard]] Array gate() const {
        const Array twice = erfc(x * minus_root_half);
        // Formed as 1 + erf.
        return either(twice, {[&twice] { return twice - 1 + 1; }}) * 0.5;
    }

    [[nodiscard]] Array gate_slope() const { return exp(square(x) * -0.5) * inverse_root_two_pi; }

    [[nodiscard]] Array bend() const {
        const Array density = saved(gate_slope());
        return density * 2 - density * x * x;
    }
};

/// P = (1 + tanh u) / 2, with u = sqrt(2/pi) (x + 0.044715 x^3).
struct Approximate {
    /// Past 100 the gate is 0 or 1 in every dtype, and the cube might overflow.
    explicit Approximate(const Array& unbounded)
        : x(where(is_below(unbounded, -100), constant(unbounded, -100),
                  where(is_below(-unbounded, -100), constant(unbounded, 100), unbounded))),
          u((x + square(x) * x * cubic) * root_two_over_pi) {}

    [[nodiscard]] Array gate() const {
        return either(Logistic(u * 2).value(), {[this] { return (saved(tanh(u)) + 1) * 0.5; }});
    }

    [[nodiscard]] Array u_slope() const { return (square(x) * cubic * 3 + 1) * root_two_over_pi; }

    [[nodiscard]] Array gate_slope() const { return tanh_slope(u) * u_slope() * 0.5; }

    [[nodiscard]] Array bend() const {
        const Array slope = u_slope();
        const Array half_x_bend = square(x) * cubic * 3 * root_two_over_pi;
        return tanh_slope(u) * (slope + half_x_bend - x * saved(tanh(u)) * square(slope));
    }

    Array x;
    Array u;
};

template <class Form> Array slope_of(const Form& form) {
    return saved(form.gate()) + form.x * saved(form.gate_slope());
}

const Unary formulas{
    .name = "gelu",
    .summary = "`x` times the normal distribution function of `x`, or its approximation by `tanh`.",
    .attributes =
        {{"approximate", Attribute::Type::word, "none", "The form.", false, {"none", "tanh"}}},
    .definition =
        [](Real x, const Call& call) {
            const Real odd = approximates(call)
                                 ? tanh(sqrt(2 / Real::pi()) * (x + 0.044715 * x * x * x))
                                 : erf(x / sqrt(Real(2)));
            return x * (1 + odd) / 2;
        },
    .value =
        [](const Array& x, const Call& call) {
            return x * (approximates(call) ? Approximate(x).gate() : Exact{x}.gate());
        },
    .slope =
        [](const Array& x, const Call& call) {
            return approximates(call) ? slope_of(Approximate(x)) : slope_of(Exact{x});
        },
    .bend =
        [](const Array& x, const Call& call) {
            return approximates(call) ? Approximate(x).bend() : Exact{x}.bend();
        },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(finite_exponent));

} // namespace
} // namespace gradcheck::gelu_op
