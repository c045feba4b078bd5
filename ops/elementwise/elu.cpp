#include "ops/common/catalogued.hpp"
#include "ops/common/limits.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::elu_op {
namespace {

/// alpha e^x, or the same from the output as y + alpha.
Array elu_left_slope(const Array& x, const Call& call) {
    const double alpha = call.attr("alpha").number();
    return either(exp(x) * alpha, {[&] { return saved(expm1(x) * alpha) + alpha; }});
}

const Unary formulas{
    .name = "elu",
    .summary = "`x` where `x > 0`, else `alpha * (e^x - 1)`.",
    .attributes = {{"alpha", Attribute::Type::number, 1.0, "The scale of the negative side."}},
    .rules = [](Call& call) { number_within(call, "alpha", -largest_number); },
    .definition =
        [](Real x, const Call& call) { return x < 0 ? expm1(x) * call.attr("alpha").number() : x; },
    .value =
        [](const Array& x, const Call& call) {
            return branch(x, 0, expm1(x) * call.attr("alpha").number(), x);
        },
    .slope = [](const Array& x,
                const Call& call) { return branch(x, 0, elu_left_slope(x, call), constant(x, 1)); },
    .bend = [](const Array& x,
               const Call& call) { return branch(x, 0, saved(elu_left_slope(x, call)), {}); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_exponent, "alpha", {1, 0.5, 1.7}));

} // namespace
} // namespace gradcheck::elu_op
