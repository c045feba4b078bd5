#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::relu_op {
namespace {

const Unary formulas{
    .name = "relu",
    .summary = "`max(x, 0)`.",
    .definition = [](Real x, const Call&) { return x < 0 ? 0 : x; },
    .value = [](const Array& x, const Call&) { return branch(x, 0, {}, x); },
    .slope = [](const Array& x, const Call&) { return branch(x, 0, {}, constant(x, 1)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_value));

} // namespace
} // namespace gradcheck::relu_op
