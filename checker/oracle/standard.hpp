#pragma once

#include <gradcheck/case.hpp>

#include <array>
#include <functional>

namespace gradcheck {

/// How one device is held to an oracle.
struct Standard {
    std::vector<Precision> precisions; ///< By order.
    bool fused = false;                ///< It runs a graph as one kernel.
    /// By order: no policy names a tier, and this is the loosest that an oracle tries unasked.
    std::array<bool, 3> tier_is_assumed{};
    /// If it runs several nodes one by one: each node's precision in each of its own passes.
    std::vector<std::vector<Precision>> nodes;

    bool operator==(const Standard&) const = default;
};

/// The precision in force for each order: the case's tolerance, then `policy`, then `declared`. For
/// a graph that runs node by node, `precisions` has the loosest of its nodes'.
Standard standard_for(const Case& spec, const Call& call, const Policy& policy,
                      const Policy& declared, bool fused);

/// With every one of its precisions changed.
Standard changed(Standard standard, const std::function<void(Precision&)>& change);

/// The same, but with either side of a kink being right.
Standard with_open_kinks(Standard standard);

/// For a run in fp32 of a kernel that was asked about in 16 bits. On a GPU it may well use TF32.
void allow_unasked_tf32(Precision& precision);

} // namespace gradcheck
