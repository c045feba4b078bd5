#pragma once

#include <gradcheck/call.hpp>
#include <gradcheck/result.hpp>

#include <span>

namespace gradcheck {

/// What one tensor should be, element by element. An empty span is all zeros.
struct Expected {
    std::span<const double> value;
    std::span<const double> low;      ///< The value's digits beyond fp64.
    std::span<const double> worst;    ///< The worst-case error e.
    std::span<const double> variance; ///< The error's variance s.
    std::span<const double> slack;    ///< On a kink: half the range of right values.
    bool statistical = false;         ///< The budget is min(2e, 8 sqrt(s)); otherwise 2e.
    /// The slack is the op's own freedom on a kink, so it does not count as a weak check.
    bool exact_kinks = false;
};

/// A check that would miss a tensor being this far off is inconclusive.
inline constexpr double weakest_check = 0.25;

/// One element's verdict. It fails if `budget_used` is above 1.
Element judge_element(const Slot& slot, const Tensor& got, const Expected& expected,
                      const Precision& precision, Index position);

/// For each element, whether it fails.
std::vector<bool> failing_elements(const Tensor& got, const Expected& expected,
                                   const Precision& precision);

/// Holds every element of `got` to its budget, non-finite values first, and fills in all of the
/// result but `oracle` and `diagnosis`. A check too weak to notice 25% is inconclusive.
TensorResult judge_elements(const Slot& slot, const Tensor& got, const Expected& expected,
                            const Precision& precision);

} // namespace gradcheck
