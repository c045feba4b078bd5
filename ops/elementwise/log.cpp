#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::log_op {
namespace {

const Unary formulas{
    .name = "log",
    .summary = "The natural logarithm.",
    .domain = above_zero,
    .definition = [](Real x, const Call&) { return log(x); },
    .value = [](const Array& x, const Call&) { return log(x); },
    .slope = [](const Array& x, const Call&) { return 1 / x; },
    .bend = [](const Array& x, const Call&) { return -square(saved(1 / x)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(positive_value));

} // namespace
} // namespace gradcheck::log_op
