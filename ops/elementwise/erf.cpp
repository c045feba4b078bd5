#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::erf_op {
namespace {

/// As the sum of two doubles.
const Constant two_over_root_pi{0x1.20dd750429b6dp+0, 0x1.1ae3a914fed80p-56};

Array erf_slope(const Array& x, const Call& /*call*/) { return exp(-square(x)) * two_over_root_pi; }

const Unary formulas{
    .name = "erf",
    .summary = "The error function.",
    .definition = [](Real x, const Call&) { return erf(x); },
    .value = [](const Array& x, const Call&) { return erf(x); },
    .slope = erf_slope,
    .bend = [](const Array& x, const Call& call) { return saved(erf_slope(x, call)) * x * -2; },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_value));

} // namespace
} // namespace gradcheck::erf_op
