#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

namespace gradcheck::add_op {
namespace {

const Binary formulas{
    .name = "add",
    .summary = "`a + b`.",
    .multilinear = true,
    .definition = [](Real a, Real b) { return a + b; },
    .value = [](const Array& a, const Array& b) { return a + b; },
    .by_a = unchanged,
    .by_b = unchanged,
};

const Catalogued<BinaryOp> entry(formulas, binary_recipe(finite_value, finite_value));

} // namespace
} // namespace gradcheck::add_op
