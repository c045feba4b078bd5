#include "base/core/rounding.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"

#include <gradcheck/elementwise.hpp>

#include <algorithm>

namespace gradcheck::clamp_op {
namespace {

double bound(const Call& call, const char* name, double unset) {
    return call.attr(name).is_null() ? unset : call.attr(name).number();
}

const Unary formulas{
    .name = "clamp",
    .summary = "`min(max(x, min), max)`. At least one bound is needed.",
    .attributes = {{"min", Attribute::Type::number, {}, "The lower bound."},
                   {"max", Attribute::Type::number, {}, "The upper bound."}},
    .rules =
        [](Call& call) {
            if (call.attr("min").is_null() && call.attr("max").is_null()) {
                refuse_value(call, "min", "a number when there is no 'max'");
            }
        },
    .definition =
        [](Real x, const Call& call) {
            const Real raised =
                x < bound(call, "min", -infinity) ? bound(call, "min", -infinity) : x;
            return raised > bound(call, "max", infinity) ? bound(call, "max", infinity) : raised;
        },
    .value =
        [](const Array& x, const Call& call) {
            const double low = bound(call, "min", -infinity);
            const double high = bound(call, "max", infinity);
            return branch(x, low, constant(x, std::min(low, high)),
                          branch(x, high, x, constant(x, high)));
        },
    .slope =
        [](const Array& x, const Call& call) {
            return branch(x, bound(call, "min", -infinity), {},
                          branch(x, bound(call, "max", infinity), constant(x, 1), {}));
        },
};

void recipe(Sketch& sketch) {
    const double low = sketch.one_of({-0.5, 0.0, -0.3, 0.25});
    const double high = low + sketch.one_of({1.0, 0.4, 6.0, 0.0});
    const Index left_out = sketch.choice(3);
    sketch.attribute("min", left_out == 1 ? Value() : Value(low));
    sketch.attribute("max", left_out == 2 ? Value() : Value(high));
    Values values = any_value;
    values.corners = {low, high};
    sketch.input("x", sketch.sizes(sketch.rank()), values);
}

const Catalogued<UnaryOp> entry(formulas, recipe);

} // namespace
} // namespace gradcheck::clamp_op
