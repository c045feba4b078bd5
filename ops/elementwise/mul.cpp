#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

namespace gradcheck::mul_op {
namespace {

const Binary formulas{
    .name = "mul",
    .summary = "`a * b`.",
    .multilinear = true,
    .definition = [](Real a, Real b) { return a * b; },
    .value = [](const Array& a, const Array& b) { return a * b; },
    .by_a = [](const Array& g, const Array&, const Array& b) { return g * b; },
    .by_b = [](const Array& g, const Array& a, const Array&) { return g * a; },
    .by_ab = [](const Array& a, const Array&) { return constant(a, 1); },
};

const Catalogued<BinaryOp> entry(formulas, binary_recipe(finite_value, finite_value));

} // namespace
} // namespace gradcheck::mul_op
