#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::rsqrt_op {
namespace {

const Unary formulas{
    .name = "rsqrt",
    .summary = "`1 / sqrt(x)`.",
    .domain = above_zero,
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
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(positive_value));

} // namespace
} // namespace gradcheck::rsqrt_op
