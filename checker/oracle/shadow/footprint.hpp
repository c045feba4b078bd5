#pragma once

#include "checker/oracle/shadow/trace.hpp"

namespace gradcheck::shadowing {

/// Roughly the memory that judging by a trace takes beyond the trace itself, in bytes.
struct Footprint {
    double check = 0; ///< At its peak, if the kernel passes at the first tier.
    /// For one more run and a verdict on it. Other tiers and a failure hold more as they go.
    double further_run = 0;
};

Footprint footprint_of(const Trace& trace, const Call& call);

} // namespace gradcheck::shadowing
