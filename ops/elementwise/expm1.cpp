#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::expm1_op {
namespace {

Array expm1_slope(const Array& x, const Call& /*call*/) {
    return either(exp(x), {[&x] { return saved(expm1(x)) + 1; }});
}

const Unary formulas{
    .name = "expm1",
    .summary = "`e^x - 1`, accurate near 0.",
    .definition = [](Real x, const Call&) { return expm1(x); },
    .value = [](const Array& x, const Call&) { return expm1(x); },
    .slope = expm1_slope,
    .bend = [](const Array& x, const Call& call) { return saved(expm1_slope(x, call)); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_value));

} // namespace
} // namespace gradcheck::expm1_op
