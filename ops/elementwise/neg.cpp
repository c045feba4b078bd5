#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::neg_op {
namespace {

const Unary formulas{
    .name = "neg",
    .summary = "`-x`.",
    .definition = [](Real x, const Call&) { return -x; },
    .value = [](const Array& x, const Call&) { return -x; },
    .slope = [](const Array& x, const Call&) { return constant(x, -1); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_value));

} // namespace
} // namespace gradcheck::neg_op
