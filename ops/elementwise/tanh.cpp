#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::tanh_op {
namespace {

const Unary formulas{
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
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_exponent));

} // namespace
} // namespace gradcheck::tanh_op
