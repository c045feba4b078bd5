#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::cos_op {
namespace {

const Unary formulas{
    .name = "cos",
    .summary = "The cosine.",
    .definition = [](Real x, const Call&) { return cos(x); },
    .value = [](const Array& x, const Call&) { return cos(x); },
    .slope = [](const Array& x, const Call&) { return -sin(x); },
    .bend = [](const Array& x, const Call&) { return -saved(cos(x)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(angle));

} // namespace
} // namespace gradcheck::cos_op
