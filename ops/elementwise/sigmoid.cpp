#include "ops/common/catalogued.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::sigmoid_op {
namespace {

const Unary formulas{
    .name = "sigmoid",
    .summary = "`1 / (1 + e^-x)`.",
    .definition = [](Real x, const Call&) { return sigmoid(x); },
    .value = [](const Array& x, const Call&) { return Logistic(x).value(); },
    .slope = [](const Array& x, const Call&) { return Logistic(x).slope(); },
    .bend =
        [](const Array& x, const Call&) {
            const Logistic s(x);
            return s.slope() * s.skew();
        },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe(any_exponent));

} // namespace
} // namespace gradcheck::sigmoid_op
