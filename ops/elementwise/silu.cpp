#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::silu_op {
namespace {

const Unary formulas{
    .name = "silu",
    .summary = "`x * sigmoid(x)`.",
    .definition = [](Real x, const Call&) { return x * sigmoid(x); },
    .value = [](const Array& x, const Call&) { return Logistic(x).silu(); },
    .slope = [](const Array& x, const Call&) { return Logistic(x).silu_slope(); },
    .bend = [](const Array& x, const Call&) { return Logistic(x).silu_bend(); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(finite_exponent));

} // namespace
} // namespace gradcheck::silu_op
