#pragma once

#include "checker/precise.hpp"

#include <stdexcept>

// The precise oracle's values come from the analytic kernels. Here they are held to the op's
// definition at 50 digits, in the same run and at a bounded cost.

namespace gradcheck {

/// The analytic kernels and the definition disagree: a fault of the checker, not of the device.
class OracleFault : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

/// Of which case every element was confirmed.
enum class Confirmed : std::uint8_t { none, shrunken_copy, whole };

/// Confirms every element of a small case, or else of a shrunken copy. `precisions` is by order,
/// and says how many orders there are. Throws OracleFault, as do the others.
Confirmed confirm_oracle(const Case& spec, PreciseOracle& oracle,
                         std::span<const Precision> precisions, bool fused);

/// Confirms a sample of the case's own elements, unless that was done for all of them.
void confirm_sample(const Case& spec, const PreciseOracle& oracle, const Truth& truth,
                    Confirmed confirmed);

/// Confirms one element. Returns false if that would take more than a few seconds.
bool confirm_element(const PreciseOracle& oracle, const Truth& truth, Index position);

/// Whether the definition gives that element a finite value, within the same time.
bool is_defined(const PreciseOracle& oracle, const Truth& truth, Index position);

/// Of the inputs, upstream gradients and directions.
bool all_finite(const Frame& frame);

} // namespace gradcheck
