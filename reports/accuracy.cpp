#include "reports/accuracy.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::reports {
namespace {

constexpr double least_growth = 4;
/// The `rms_sigma` of a serial sum, the least accurate order, is about 0.7.
constexpr double serial_error = 0.8;
/// With fewer independent errors, a ratio of two RMS values has too long a tail to act on.
constexpr Index fewest_for_a_ratio = 16;
/// The relative RMS error of correct rounding, in unit roundoffs.
constexpr double rounding_error = 0.4;

bool is_precise(const TensorResult& tensor) { return tensor.oracle == name(Oracle::precise); }

bool has_sums(const TensorResult& tensor) { return tensor.longest_sum > 1; }

/// Elements that share a sum, as in a softmax's row, share its error.
Index independent_errors(const TensorResult& tensor) {
    return has_sums(tensor) ? std::min(tensor.fewest_sums, tensor.compared) : tensor.compared;
}

/// How far above its expectation an RMS of this tensor's errors may fall by chance.
double luck(const TensorResult& tensor) {
    return 1 + 3 / std::sqrt(static_cast<double>(independent_errors(tensor)));
}

/// At most the error over that of correct rounding: a baseline that did better was lucky. Under fd
/// the errors are mostly the oracle's own, and say nothing.
double growth_of(const TensorResult& before, const TensorResult& after) {
    if (before.oracle != after.oracle || after.oracle == name(Oracle::fd) || after.rms_sigma <= 0) {
        return 0;
    }
    // Sigma depends on the policy, and under a reference on the tier that was needed. Another
    // release may have another sigma too, so the error itself must have grown.
    const double relative = after.rms_relative / before.rms_relative;
    const double ratio = is_precise(after) && before.precision == after.precision
                             ? std::min(after.rms_sigma / before.rms_sigma, 2 * relative)
                             : relative;
    return std::min(ratio, after.max_ulps / 0.5);
}

/// Whether the error grew by more than `factor`, beyond doubt.
bool grew_by(double factor, const TensorResult& before, const TensorResult& after, DType dtype) {
    double growth = growth_of(before, after);
    if (has_sums(after)) { // Where terms cancel, a count of ulps bounds nothing.
        growth = std::min(growth,
                          after.rms_relative / (rounding_error * format_of(dtype).unit_roundoff));
    }
    return independent_errors(after) >= fewest_for_a_ratio && growth > factor * luck(after);
}

/// Adding n terms serially is up to 0.5 sqrt(n) times less accurate than adding them pairwise, and
/// 0.7 sqrt(n) times for a sum so short that one order may be exact.
double by_reordering(const TensorResult& tensor) {
    const double root = std::sqrt(static_cast<double>(tensor.longest_sum));
    return std::max(0.6 * root, std::clamp(root, least_growth, 6.0));
}

bool exceeds_any_order(const TensorResult& tensor) {
    if (!is_precise(tensor)) { // Shadows measure sigma too roughly.
        return false;
    }
    if (independent_errors(tensor) == 0) {
        // On repetitive data only the worst case holds, which is half of the budget.
        return !tensor.worst.empty() && tensor.worst.front().budget_used > 0.5;
    }
    return tensor.rms_sigma > serial_error * luck(tensor);
}

/// The growth of the error, if it made the kernel need a looser tier. A kernel on the edge of two
/// tiers may need either, by the luck of its data, but then has the same error.
std::optional<double> growth_across_tiers(const TensorResult& before, const TensorResult& after) {
    const double growth = after.rms_relative / before.rms_relative;
    const double chance = 1.25 + 3 / std::sqrt(static_cast<double>(after.compared));
    const bool looser = before.tier_needed && after.tier_needed > before.tier_needed;
    return looser && growth > chance ? std::optional(growth) : std::nullopt;
}

} // namespace

std::optional<double> material_growth(const TensorResult& before, const TensorResult& after,
                                      DType dtype) {
    const double growth = growth_of(before, after);
    const bool material =
        growth >= least_growth &&
        (exceeds_any_order(after) || grew_by(by_reordering(after), before, after, dtype));
    return material ? std::optional(growth) : growth_across_tiers(before, after);
}

std::optional<double> material_decline(const TensorResult& before, const TensorResult& after,
                                       DType dtype) {
    const TensorResult& smaller = after;
    const TensorResult& larger = before;
    return grew_by(least_growth, smaller, larger, dtype) ? growth_of(smaller, larger)
                                                         : material_growth(smaller, larger, dtype);
}

} // namespace gradcheck::reports
