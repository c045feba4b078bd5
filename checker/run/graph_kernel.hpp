#pragma once

#include "checker/run/guarded_kernel.hpp"

namespace gradcheck {

/// A node's call as the device gets it, with the graph's order, and with its layouts where the node
/// touches its edge.
Call node_call(Device& device, const Call& graph, const Node& node);

/// The graph as the device's guarded kernels, one for each node.
std::unique_ptr<Kernel> graph_kernel(Device& device, const Call& graph, bool strided_results,
                                     const ReportViolation& report);

} // namespace gradcheck
