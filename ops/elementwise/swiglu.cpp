#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/logistic.hpp"

namespace gradcheck::swiglu_op {
namespace {

const Binary formulas{
    .name = "swiglu",
    .summary = "`silu(gate) * up`.",
    .inputs = {{"gate"}, {"up"}},
    .definition = [](Real gate, Real up) { return gate * sigmoid(gate) * up; },
    .value = [](const Array& gate, const Array& up) { return saved(Logistic(gate).silu()) * up; },
    .by_a = [](const Array& g, const Array& gate,
               const Array& up) { return saved(g * up) * saved(Logistic(gate).silu_slope()); },
    .by_b = [](const Array& g, const Array& gate,
               const Array&) { return g * saved(Logistic(gate).silu()); },
    .by_aa = [](const Array& gate,
                const Array& up) { return saved(up * Logistic(gate).silu_bend()); },
    .by_ab = [](const Array& gate, const Array&) { return saved(Logistic(gate).silu_slope()); },
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank());
    sketch.input("gate", shape, finite_exponent);
    sketch.input("up", shape, finite_value);
}

const Catalogued<BinaryOp> entry(formulas, recipe);

} // namespace
} // namespace gradcheck::swiglu_op
