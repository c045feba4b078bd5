#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::sqrt_op {
namespace {

const Unary formulas{
    .name = "sqrt",
    .summary = "The square root.",
    .domain = above_zero,
    .definition = [](Real x, const Call&) { return sqrt(x); },
    .value = [](const Array& x, const Call&) { return sqrt(x); },
    .slope = [](const Array& x, const Call&) { return 0.5 / saved(sqrt(x)); },
    .bend =
        [](const Array& x, const Call&) {
            const Array inverse = 1 / saved(sqrt(x));
            return inverse * -0.25 * square(inverse);
        },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(positive_value));

} // namespace
} // namespace gradcheck::sqrt_op
