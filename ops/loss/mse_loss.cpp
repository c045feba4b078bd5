#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"

namespace gradcheck::mse_loss_op {
namespace {

const Binary formulas{
    .name = "mse_loss",
    .summary = "`(x - target)^2`, reduced.",
    .inputs = {{"x"}, {"target"}},
    .loss = true,
    .definition = [](Real x, Real target) { return (x - target) * (x - target); },
    .value = [](const Array& x, const Array& target) { return square(saved(x - target)); },
    .by_a = [](const Array& g, const Array& x,
               const Array& target) { return g * 2 * saved(x - target); },
    .by_b = [](const Array& g, const Array& x,
               const Array& target) { return g * 2 * saved(target - x); },
    .by_aa = [](const Array& x, const Array&) { return constant(x, 2); },
    .by_ab = [](const Array& x, const Array&) { return constant(x, -2); },
    .by_bb = [](const Array& x, const Array&) { return constant(x, 2); },
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(), 1);
    sketch.input("x", shape);
    sketch.input("target", shape);
}

const Catalogued<BinaryOp> entry(formulas, recipe);

} // namespace
} // namespace gradcheck::mse_loss_op
