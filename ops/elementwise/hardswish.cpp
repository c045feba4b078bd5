#include "ops/common/catalogued.hpp"
#include "ops/elementwise/recipes.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::hardswish_op {
namespace {

Array hardswish_pieces(const Array& x, const Array& middle, const Array& right) {
    // A kernel may find the upper kink from x + 3, which is rounded.
    return branch(x, -3, {}, branch(x + 3, 6, middle, right));
}

const Unary formulas{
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
                either(constant(x, 1), {[&x] { return constant(x, 1) * 6 / 6; }}));
        },
    .bend = [](const Array& x, const Call&) { return hardswish_pieces(x, constant(x, 1) / 3, {}); },
};

const Catalogued<UnaryOp> entry(formulas, unary_recipe({.corners = {-3, 3}, .nan = true}));

} // namespace
} // namespace gradcheck::hardswish_op
