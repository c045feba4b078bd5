#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::mish_op {
namespace {

/// With t = tanh(softplus x) and s = sigmoid x: t' = (1 - t^2) s.
struct Mish {
    explicit Mish(const Array& x) : s(x), softplus(saved(s.softplus())), t(saved(tanh(softplus))) {}
    [[nodiscard]] Array t_slope() const { return tanh_slope(softplus) * saved(s.softplus_slope()); }

    Logistic s;
    Array softplus;
    Array t;
};

const Unary formulas{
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
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(finite_exponent));

} // namespace
} // namespace gradcheck::mish_op
