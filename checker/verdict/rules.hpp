#pragma once

#include "checker/run/execute.hpp"
#include "checker/verdict/digest.hpp"
#include "checker/verdict/evidence.hpp"

// A rule holds results to what is acceptable and returns evidence. It changes nothing. Each has a
// file in rules/. Those that run the device again are in examine/.

namespace gradcheck {

/// A check that would miss a tensor being this far off is inconclusive.
inline constexpr double weakest_check = 0.25;

// One tensor.

/// Every element is within its bounds, or is a NaN or an infinity that it may be.
Record element_rule(const Acceptable& acceptable, const Tensor& got);
Record element_rule(const Acceptable& acceptable, const Tensor& got, Tally tally);
/// The errors, which have this accuracy, are together no larger than a right kernel's.
Record noise_rule(const Acceptable& acceptable, const Accuracy& accuracy);
/// A narrow result was rounded to nearest, and not toward zero.
Record truncation_rule(const Acceptable& acceptable, const Tensor& got);
/// The bounds are narrow enough for that to mean something. `of_whole_rows`, if set, gives the
/// sensitivity of the bias rule.
Record power_rule(const Acceptable& acceptable, const Survey& found,
                  const std::function<double()>& of_whole_rows);
/// Both, where the oracle has a probe and no bounds. `seed` picks the directions.
Record differences_rule(const Acceptable& acceptable, std::uint64_t seed);

// One pass. A tensor that is absent from `got` is passed over.

/// The gradients of tied inputs are shares, none negative, that add up.
Record tie_rule(const Ties& ties, const Frame& got);
/// The same behind other nodes of a graph.
Record hidden_tie_rule(const Ties& ties, const Frame& got);
/// The errors do not lean, in the whole tensor or row by row, more than rounding makes them.
Record bias_rule(const Expectation& expected, const Frame& got, std::span<const Digest> digests);
/// For each tensor, a factor on half of its rows that the bias rule is sure to catch. It takes
/// every shadow.
std::vector<double> bias_sensitivities(const Expectation& expected, const Frame& got,
                                       std::span<const Digest> digests);
/// A result in fp32 or fp64 has not passed through 16 bits, unless a right device's may.
Record width_rule(const Expectation& expected, const Frame& got);
/// A random op's draw follows its law.
Record draw_rule(std::span<const Drawn> draws);

// One run.

/// The kernel kept the calling convention. What concerns a whole pass goes to its first tensor.
Record memory_rule(std::span<const Violation> violations, std::span<const Slot> judged);

/// Every rule that applies to the pass.
Record apply_rules(const Expectation& expected, const Frame& got, std::uint64_t seed);

/// The verdict on one tensor by its elements alone, for experiments.
TensorResult judge_alone(const Acceptable& acceptable, const Tensor& got);

/// Whether, as fp32 would store them, they are values of this 16-bit dtype or of a narrower one.
bool has_only_digits_of(DType narrow, std::span<const double> values);

/// The 16-bit dtype, narrower than its own, of which all of a tensor's elements are values.
std::optional<DType> narrow_dtype_of(const Tensor& got);

/// For each element, whether the element rule finds it wrong.
std::vector<bool> failing_elements(const Acceptable& acceptable, const Tensor& got);

} // namespace gradcheck
