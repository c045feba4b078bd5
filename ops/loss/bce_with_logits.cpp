#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/logistic.hpp"

namespace gradcheck::bce_with_logits_op {
namespace {

const Binary formulas{
    .name = "bce_with_logits",
    .summary = "The binary cross-entropy of `sigmoid(logits)` and `target`, reduced.",
    .inputs = {{"logits"}, {.name = "target", .domain = {0, 1}}},
    .loss = true,
    .definition = [](Real x, Real t) { return t * softplus(-x) + (1 - t) * softplus(x); },
    .value =
        [](const Array& x, const Array& t) {
            const Array if_true = saved(Logistic(-x).softplus());
            const Array if_false = saved(Logistic(x).softplus());
            return either(
                t * if_true + (1 - t) * if_false,
                {[&] { return if_false - x * t; }, [&] { return if_true + (1 - t) * x; }});
        },
    .by_a =
        [](const Array& g, const Array& x, const Array& t) {
            const Logistic s(x);
            return g * either((1 - t) * saved(s.softplus_slope()) - t * s.complement(),
                              {[&] { return saved(s.softplus_slope()) - t; },
                               [&] { return (1 - t) - saved(Logistic(-x).softplus_slope()); }});
        },
    .by_b =
        [](const Array& g, const Array& x, const Array&) {
            return g * either(-x, {[&] {
                       return saved(Logistic(-x).softplus()) - saved(Logistic(x).softplus());
                   }});
        },
    .by_aa =
        [](const Array& x, const Array&) {
            return either(Logistic(x).softplus_bend(),
                          {[&] { return Logistic(-x).softplus_bend(); }});
        },
    .by_ab =
        [](const Array& x, const Array&) {
            return either(broadcast_to(constant(x, -1), x.shape()), {[&] {
                              return -saved(Logistic(x).softplus_slope()) -
                                     saved(Logistic(-x).softplus_slope());
                          }});
        },
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank(), 1);
    sketch.input("logits", shape, Values{.exponent = true});
    sketch.input("target", shape, Values{.least = 0, .most = 1, .corners = {1}});
}

const Catalogued<BinaryOp> entry(formulas, recipe);

} // namespace
} // namespace gradcheck::bce_with_logits_op
