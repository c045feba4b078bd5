#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::log1p_op {
namespace {

const Unary formulas{
    .name = "log1p",
    .summary = "`log(1 + x)`, accurate near 0.",
    .domain = {above_zero.low - 1, 1},
    .definition = [](Real x, const Call&) { return log1p(x); },
    .value = [](const Array& x, const Call&) { return log1p(x); },
    .slope = [](const Array& x, const Call&) { return 1 / saved(1 + x); },
    .bend = [](const Array& x, const Call&) { return -square(saved(1 / saved(1 + x))); },
};

// The pole is at -1, and -0.99 stays clear of it when it is rounded to bf16.
const Catalogued<UnaryOp> entry(formulas, unary_recipe({.least = -0.99, .nan = true}));

} // namespace
} // namespace gradcheck::log1p_op
