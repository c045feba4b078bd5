#pragma once

#include "checker/oracle/precise/precise.hpp"

namespace gradcheck {

/// Judges again a tensor that failed by the non-finite rule, where a NaN or an infinity that
/// differs from the truth need be no fault. `outputs` are the truths of order 0. `fused`: a graph
/// ran as one kernel.
void reconsider_non_finite(const PreciseOracle& oracle, std::span<const Truth> outputs,
                           const Truth& truth, const Tensor& got, bool fused,
                           TensorResult& verdict);

} // namespace gradcheck
