#include "ops/common/catalogued.hpp"
#include "ops/common/limits.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::leaky_relu_op {
namespace {

const Unary formulas{
    .name = "leaky_relu",
    .summary = "`x` where `x > 0`, else `slope * x`.",
    .attributes = {{"slope", Attribute::Type::number, 0.01, "Of the negative side."}},
    .rules = [](Call& call) { number_within(call, "slope", -largest_number); },
    .definition = [](Real x,
                     const Call& call) { return x < 0 ? x * call.attr("slope").number() : x; },
    .value = [](const Array& x,
                const Call& call) { return branch(x, 0, x * call.attr("slope").number(), x); },
    .slope =
        [](const Array& x, const Call& call) {
            return branch(x, 0, constant(x, call.attr("slope").number()), constant(x, 1));
        },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe({.huge = true, .nan = true}, "slope",
                                                       {0.01, 0.2, 0, 1.5, -0.5}));

} // namespace
} // namespace gradcheck::leaky_relu_op
