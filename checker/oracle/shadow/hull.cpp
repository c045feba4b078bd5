#include "checker/oracle/shadow/hull.hpp"

#include "base/core/rounding.hpp"
#include "checker/oracle/shadow/spread.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

/// Far more than a nudge moves a smooth function by.
constexpr double least_jump = 0x1p-26;

struct Range {
    double low = 0;
    double high = 0;
    double total = 0;
    double squares = 0;
    bool has_inner = false; ///< It took more than two values.
    bool summed = false;

    void add(double by) {
        const double margin = least_jump * (high - low);
        has_inner = has_inner ||
                    (low < high && std::abs(by - low) > margin && std::abs(by - high) > margin);
        low = std::min(low, by);
        high = std::max(high, by);
        total += by;
        squares += by * by;
    }
};

} // namespace

Side Side::between(const Tensor& truth, const Tensor& side, bool nudged, bool sums_choices) {
    const std::span<const double> v = numbers_of(truth);
    const std::span<const double> x = numbers_of(side);
    double typical = 0;
    for (const double value : v) {
        typical += is_finite(value) ? std::abs(value) / static_cast<double>(v.size()) : 0;
    }
    Side found{.nudged = nudged, .sums_choices = sums_choices};
    for (Index i = 0; i < std::ssize(v); ++i) {
        const double by = x[i] - v[i];
        if (is_finite(by) &&
            std::abs(by) > (nudged ? least_jump * (std::abs(v[i]) + typical) + 0x1p-90 : 0)) {
            found.changes.push_back({i, by});
        }
    }
    return found;
}

Hull hull_of(const Tensor& truth, std::span<const Side> sides, int count) {
    if (std::ranges::all_of(sides, [](const Side& it) { return it.changes.empty(); })) {
        return {};
    }
    Hull hull{truth.values(), std::vector<double>(truth.size()), truth.values()};
    std::vector<Range> ranges(truth.size());
    for (const Side& side : sides) {
        hull.exact = hull.exact && (side.nudged || side.changes.empty());
        for (const auto& [position, by] : side.changes) {
            ranges[position].add(by);
            ranges[position].summed = ranges[position].summed || side.sums_choices;
        }
    }
    for (std::size_t i = 0; i < ranges.size(); ++i) {
        Range& range = ranges[i];
        // The sides are a sample of the ways in which several choices may add up.
        if (range.summed && range.has_inner) {
            const double reach = 3 * std::sqrt(range.squares / count);
            range.low = std::min(range.low, -reach);
            range.high = std::max(range.high, reach);
            hull.exact = false;
        }
        hull.middle[i] += (range.low + range.high) / 2;
        hull.radius[i] = (range.high - range.low) / 2;
        hull.mean[i] += range.total / static_cast<double>(sides.size() + 1);
    }
    return hull;
}

} // namespace gradcheck::shadowing
