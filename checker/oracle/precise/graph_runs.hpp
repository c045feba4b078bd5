#pragma once

#include "base/array/arithmetic.hpp"

#include <functional>

namespace gradcheck {

/// What a node may do in each of its own passes.
using NodeModels = std::vector<ErrorModel>;

/// Runs one pass of a graph's kernels in an arithmetic, and returns an array for each slot.
using RunGraph = std::function<Arrays(const Arithmetic&)>;

/// The pass on tracked numbers, with budgets that so many shadows have corrected: see
/// graph_spread.hpp. If `arithmetic` is itself a shadow's, only the values mean anything. With no
/// `nodes`, each has the graph's model. The results refer to `arithmetic`.
Arrays run_graph(const Arithmetic& arithmetic, const std::vector<NodeModels>& nodes, int shadows,
                 const RunGraph& run);

} // namespace gradcheck
