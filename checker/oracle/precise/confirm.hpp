#pragma once

#include "base/scalar/double_double.hpp"
#include "checker/oracle/precise/precise.hpp"

#include <stdexcept>

// The precise oracle's values come from the analytic kernels. Here they are held to the op's
// definition at 50 digits, in the same run and at a bounded cost.

namespace gradcheck {

/// The analytic kernels and the definition disagree: a fault of the checker, not of the device.
class OracleFault : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

struct Confirmation {
    struct Sample {
        std::string tensor;
        Index position;
        DoubleDouble defined;
    };

    bool whole = false;          ///< Every element of the case itself was confirmed.
    std::vector<Sample> samples; ///< Otherwise, what a few of them must be.
};

/// Confirms every element of a small case, or else of a shrunken copy. `precisions` is by order,
/// and says how many orders there are. Throws OracleFault, as do the others.
Confirmation confirm_oracle(const Case& spec, PreciseOracle& oracle,
                            std::span<const Precision> precisions, bool fused);

/// Holds one of that oracle's tensors to the samples.
void confirm_samples(const Confirmation& confirmation, const PreciseOracle& oracle,
                     const Truth& truth);

/// Confirms one element. Returns false if that would take more than a few seconds.
bool confirm_element(const PreciseOracle& oracle, const Truth& truth, Index position);

/// Those of these elements to which the definition may give a finite value. It is asked about the
/// first, and in as much time again about 64 others, evenly spread. None unless the first is
/// finite.
std::vector<Index> possibly_finite(const PreciseOracle& oracle, const Truth& truth,
                                   std::vector<Index> positions);

/// Of the inputs, upstream gradients and directions.
bool all_finite(const Frame& frame);

} // namespace gradcheck
