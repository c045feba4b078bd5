#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/recipes.hpp"

namespace gradcheck::div_op {
namespace {

const Binary formulas{
    .name = "div",
    .summary = "`a / b`.",
    // With b from 1/4 on, the steepest second derivative, 2a / b^3, is at most 128.
    .inputs = {{"a"}, {.name = "b", .domain = {0.25, 1}}},
    .definition = [](Real a, Real b) { return a / b; },
    .value = [](const Array& a, const Array& b) { return a / b; },
    .by_a = [](const Array& g, const Array&, const Array& b) { return g * saved(1 / b); },
    .by_b = [](const Array& g, const Array& a,
               const Array& b) { return -(g * saved(saved(a / b) / b)); },
    .by_ab = [](const Array&, const Array& b) { return -square(saved(1 / b)); },
    .by_bb = [](const Array& a, const Array& b) { return saved(saved(a / b) / b) / b * 2; },
};

const Catalogued<BinaryOp> entry(formulas,
                                 binary_recipe({.huge = true, .nan = true},
                                               {.zero = false, .huge = true, .nan = true}));

} // namespace
} // namespace gradcheck::div_op
