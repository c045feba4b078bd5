#include "ops/common/catalogued.hpp"
#include "ops/common/limits.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::softplus_op {
namespace {

Array times_beta(const Array& a, const Call& call) {
    return call.attr("beta").number() == 1 ? a : a * call.attr("beta").number();
}

const Unary formulas{
    .name = "softplus",
    .summary = "`log(1 + e^(beta x)) / beta`, with no threshold.",
    .attributes = {{"beta", Attribute::Type::number, 1.0, "The sharpness; not 0."}},
    .rules =
        [](Call& call) {
            if (number_within(call, "beta", -largest_number) == 0) {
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
            // The result is just x long before beta x = 1e30, and past 3e38 that overflows in fp32.
            const Array linear = is_below(x * -beta, -1e30);
            return where(linear, x * 1, Logistic(times_beta(x, call)).softplus() / beta);
        },
    .slope = [](const Array& x,
                const Call& call) { return Logistic(times_beta(x, call)).softplus_slope(); },
    .bend =
        [](const Array& x, const Call& call) {
            return times_beta(Logistic(times_beta(x, call)).softplus_bend(), call);
        },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(finite_exponent, "beta", {1, 2, 0.3, 10}));

} // namespace
} // namespace gradcheck::softplus_op
