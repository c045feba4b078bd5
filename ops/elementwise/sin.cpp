#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::sin_op {
namespace {

const Unary formulas{
    .name = "sin",
    .summary = "The sine.",
    .definition = [](Real x, const Call&) { return sin(x); },
    .value = [](const Array& x, const Call&) { return sin(x); },
    .slope = [](const Array& x, const Call&) { return cos(x); },
    .bend = [](const Array& x, const Call&) { return -saved(sin(x)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(angle));

} // namespace
} // namespace gradcheck::sin_op
