#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/recipes.hpp"

#include <cmath>

namespace gradcheck::minimum_op {
namespace {

const Binary formulas{
    .name = "minimum",
    .summary = "The smaller of `a` and `b`; NaN if either is.",
    .ties = true,
    .definition = [](Real a, Real b) { return a < b || std::isnan(a.rounded()) ? a : b; },
    .value = [](const Array& a, const Array& b) { return branch(a - b, 0, a, b); },
    .by_a = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, g, {}); },
    .by_b = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, {}, g); },
};

const Catalogued<BinaryOp> entry(formulas, binary_recipe(any_value, any_value));

} // namespace
} // namespace gradcheck::minimum_op
