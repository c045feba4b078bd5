#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/elementwise/domains.hpp"
#include "ops/elementwise/recipes.hpp"

namespace gradcheck::pow_op {
namespace {

/// factor * a^exponent, which is 0 where the factor is, even if the power is infinite.
Array power_term(const Array& factor, const Array& a, const Array& exponent) {
    return where(is_equal(factor, 0), {}, factor * saved(pow(a, saved(exponent))));
}

/// `term` log a, which tends to 0 with a wherever `term` does.
Array times_log(const Array& term, const Array& a) {
    // At a = 0 a power is 0, 1 or infinite, and 2 parts the finite ones from the last.
    return where(is_equal(a, 0), where(is_below(abs(term), 2), {}, term * log(a)),
                 term * saved(log(a)));
}

const Binary formulas{
    .name = "pow",
    .summary = "`a` to the power `b`.",
    .inputs = {{.name = "a", .domain = above_zero}, {"b"}},
    .definition = [](Real a, Real b) { return pow(a, b); },
    .value = [](const Array& a, const Array& b) { return pow(a, b); },
    .by_a =
        [](const Array& g, const Array& a, const Array& b) {
            return g * either(power_term(b, a, b - 1), {[&] { return b * saved(pow(a, b)) / a; }});
        },
    .by_b = [](const Array& g, const Array& a,
               const Array& b) { return g * times_log(saved(pow(a, b)), a); },
    .by_aa =
        [](const Array& a, const Array& b) {
            // Differentiating b y / a forms b - 1 as a difference of terms.
            const auto from_output = [&] {
                const Array ratio = b * saved(pow(a, b)) / a / a;
                return ratio * b - ratio;
            };
            return either(power_term(b * saved(b - 1), a, saved(b - 1) - 1), {from_output});
        },
    .by_ab =
        [](const Array& a, const Array& b) {
            const Array lower = saved(pow(a, saved(b - 1)));
            return lower + b * times_log(lower, a);
        },
    .by_bb = [](const Array& a,
                const Array& b) { return times_log(times_log(saved(pow(a, b)), a), a); },
};

// The results stay below 1e3^4, which fp32 and bf16 hold.
const Catalogued<BinaryOp>
    entry(formulas, binary_recipe({.least = 0, .most = 1e3, .zero = false, .corners = {1}},
                                  {.least = -4, .most = 4, .corners = {1, 2, -1, 0.5}}));

} // namespace
} // namespace gradcheck::pow_op
