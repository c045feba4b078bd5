#pragma once

#include <gradcheck/op.hpp>

namespace gradcheck {

/// The op behind every call that has nodes: their definitions composed, and their kernels.
std::shared_ptr<const Op> graph_op();

} // namespace gradcheck
