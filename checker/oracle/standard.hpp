#pragma once

#include <gradcheck/case.hpp>

#include <array>

namespace gradcheck {

/// How one device is held to an oracle.
struct Standard {
    std::vector<Precision> precisions; ///< By order.
    bool fused = false;                ///< It runs a graph as one kernel.
    /// By order: no policy names a tier, and this is the loosest that an oracle tries unasked.
    std::array<bool, 3> tier_is_assumed{};
};

/// The precision in force for each order: the case's tolerance, then `policy`, then `declared`. A
/// graph that runs node by node gets the loosest of its nodes'.
Standard standard_for(const Case& spec, const Call& call, const Policy& policy,
                      const Policy& declared, bool fused);

} // namespace gradcheck
