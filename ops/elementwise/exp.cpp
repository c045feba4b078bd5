#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::exp_op {
namespace {

const Unary formulas{
    .name = "exp",
    .summary = "`e^x`.",
    .definition = [](Real x, const Call&) { return exp(x); },
    .value = [](const Array& x, const Call&) { return exp(x); },
    .slope = [](const Array& x, const Call&) { return exp(x); },
    .bend = [](const Array& x, const Call&) { return saved(exp(x)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_value));

} // namespace
} // namespace gradcheck::exp_op
