// Activations with kinks.

#include "base/core/rounding.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck {
namespace {

constexpr auto number = Attribute::Type::number;

Array one(const Array& like) { return constant(like, 1); }

const Registered<UnaryOp> abs_op(Unary{
    .name = "abs",
    .summary = "`|x|`.",
    .definition = [](Real x, const Call&) { return x < 0 ? -x : x; },
    .value = [](const Array& x, const Call&) { return abs(x); },
    .slope = [](const Array& x, const Call&) { return branch(x, 0, -one(x), one(x)); },
});

const Registered<UnaryOp> relu(Unary{
    .name = "relu",
    .summary = "`max(x, 0)`.",
    .definition = [](Real x, const Call&) { return x < 0 ? 0 : x; },
    .value = [](const Array& x, const Call&) { return branch(x, 0, {}, x); },
    .slope = [](const Array& x, const Call&) { return branch(x, 0, {}, one(x)); },
});

const Registered<UnaryOp> leaky_relu(Unary{
    .name = "leaky_relu",
    .summary = "`x` where `x > 0`, else `slope * x`.",
    .attributes = {{"slope", number, 0.01, "Of the negative side."}},
    .rules = [](Call& call) { number_within(call, "slope", -1e308); },
    .definition = [](Real x,
                     const Call& call) { return x < 0 ? x * call.attr("slope").number() : x; },
    .value = [](const Array& x,
                const Call& call) { return branch(x, 0, x * call.attr("slope").number(), x); },
    .slope =
        [](const Array& x, const Call& call) {
            return branch(x, 0, constant(x, call.attr("slope").number()), one(x));
        },
});

/// alpha e^x, or the same from the output as y + alpha.
Array elu_left_slope(const Array& x, const Call& call) {
    const double alpha = call.attr("alpha").number();
    return either(exp(x) * alpha, {[&] { return saved(expm1(x) * alpha) + alpha; }});
}

const Registered<UnaryOp> elu(Unary{
    .name = "elu",
    .summary = "`x` where `x > 0`, else `alpha * (e^x - 1)`.",
    .attributes = {{"alpha", number, 1.0, "The scale of the negative side."}},
    .rules = [](Call& call) { number_within(call, "alpha", -1e308); },
    .definition =
        [](Real x, const Call& call) { return x < 0 ? expm1(x) * call.attr("alpha").number() : x; },
    .value =
        [](const Array& x, const Call& call) {
            return branch(x, 0, expm1(x) * call.attr("alpha").number(), x);
        },
    .slope = [](const Array& x,
                const Call& call) { return branch(x, 0, elu_left_slope(x, call), one(x)); },
    .bend = [](const Array& x,
               const Call& call) { return branch(x, 0, saved(elu_left_slope(x, call)), {}); },
});

Array hardswish_pieces(const Array& x, const Array& middle, const Array& right) {
    // A kernel may find the upper kink from x + 3, which is rounded.
    return branch(x, -3, {}, branch(x + 3, 6, middle, right));
}

const Registered<UnaryOp> hardswish(Unary{
    .name = "hardswish",
    .summary = "`x * clamp(x + 3, 0, 6) / 6`.",
    .definition = [](Real x, const Call&) { return x < -3  ? 0
                                                   : x > 3 ? x
                                                           : x * (x + 3) / 6; },
    .value =
        [](const Array& x, const Call&) {
            // On the right, x * 6 / 6 need not give x back.
            return hardswish_pieces(
                x, either(x * (x + 3) / 6, {[&x] { return x * saved(x / 6 + 0.5); }}),
                either(x, {[&x] { return x * 6 / 6; }}));
        },
    .slope =
        [](const Array& x, const Call&) {
            return hardswish_pieces(
                x, either((x * 2 + 3) / 6, {[&x] { return saved(x / 6 + 0.5) + x / 6; }}),
                either(one(x), {[&x] { return one(x) * 6 / 6; }}));
        },
    .bend = [](const Array& x, const Call&) { return hardswish_pieces(x, one(x) / 3, {}); },
});

double bound(const Call& call, const char* name, double unset) {
    return call.attr(name).is_null() ? unset : call.attr(name).number();
}

const Registered<UnaryOp> clamp(Unary{
    .name = "clamp",
    .summary = "`min(max(x, min), max)`. At least one bound is needed.",
    .attributes = {{"min", number, {}, "The lower bound."},
                   {"max", number, {}, "The upper bound."}},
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
                          branch(x, bound(call, "max", infinity), one(x), {}));
        },
});

} // namespace
} // namespace gradcheck
