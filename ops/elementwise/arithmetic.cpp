#include "ops/elementwise/binary.hpp"

#include <cmath>

namespace gradcheck {
namespace {

Array unchanged(const Array& weight, const Array& /*a*/, const Array& /*b*/) { return weight; }

const Registered<BinaryOp> add(Binary{
    .name = "add",
    .summary = "`a + b`.",
    .multilinear = true,
    .definition = [](Real a, Real b) { return a + b; },
    .value = [](const Array& a, const Array& b) { return a + b; },
    .by_a = unchanged,
    .by_b = unchanged,
});

const Registered<BinaryOp> sub(Binary{
    .name = "sub",
    .summary = "`a - b`.",
    .multilinear = true,
    .definition = [](Real a, Real b) { return a - b; },
    .value = [](const Array& a, const Array& b) { return a - b; },
    .by_a = unchanged,
    .by_b = [](const Array& g, const Array&, const Array&) { return -g; },
});

const Registered<BinaryOp> mul(Binary{
    .name = "mul",
    .summary = "`a * b`.",
    .multilinear = true,
    .definition = [](Real a, Real b) { return a * b; },
    .value = [](const Array& a, const Array& b) { return a * b; },
    .by_a = [](const Array& g, const Array&, const Array& b) { return g * b; },
    .by_b = [](const Array& g, const Array& a, const Array&) { return g * a; },
    .by_ab = [](const Array& a, const Array&) { return constant(a, 1); },
});

const Registered<BinaryOp> div_op(Binary{
    .name = "div",
    .summary = "`a / b`.",
    .inputs = {{"a"}, {.name = "b", .domain = {0.25, 1}}},
    .definition = [](Real a, Real b) { return a / b; },
    .value = [](const Array& a, const Array& b) { return a / b; },
    .by_a = [](const Array& g, const Array&, const Array& b) { return g * saved(1 / b); },
    .by_b = [](const Array& g, const Array& a,
               const Array& b) { return -(g * saved(saved(a / b) / b)); },
    .by_ab = [](const Array&, const Array& b) { return -square(saved(1 / b)); },
    .by_bb = [](const Array& a, const Array& b) { return saved(saved(a / b) / b) / b * 2; },
});

/// factor * a^exponent, which is 0 where the factor is, even if the power is infinite.
Array power_term(const Array& factor, const Array& a, const Array& exponent) {
    return where(is_equal(factor, 0), {}, factor * saved(pow(a, saved(exponent))));
}

/// `term` log a, which tends to 0 with a wherever `term` does.
Array times_log(const Array& term, const Array& a) {
    return where(is_equal(a, 0), where(is_below(abs(term), 2), {}, term * log(a)),
                 term * saved(log(a)));
}

const Registered<BinaryOp> pow_op(Binary{
    .name = "pow",
    .summary = "`a` to the power `b`.",
    .inputs = {{.name = "a", .domain = {0.0625, 1}}, {"b"}},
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
});

const Registered<BinaryOp> maximum(Binary{
    .name = "maximum",
    .summary = "The larger of `a` and `b`; NaN if either is.",
    .ties = true,
    .definition = [](Real a, Real b) { return a > b || std::isnan(a.rounded()) ? a : b; },
    .value = [](const Array& a, const Array& b) { return branch(a - b, 0, b, a); },
    .by_a = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, {}, g); },
    .by_b = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, g, {}); },
});

const Registered<BinaryOp> minimum(Binary{
    .name = "minimum",
    .summary = "The smaller of `a` and `b`; NaN if either is.",
    .ties = true,
    .definition = [](Real a, Real b) { return a < b || std::isnan(a.rounded()) ? a : b; },
    .value = [](const Array& a, const Array& b) { return branch(a - b, 0, a, b); },
    .by_a = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, g, {}); },
    .by_b = [](const Array& g, const Array& a, const Array& b) { return branch(a - b, 0, {}, g); },
});

} // namespace
} // namespace gradcheck
