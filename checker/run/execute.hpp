#pragma once

#include <gradcheck/device.hpp>

#include <memory>
#include <string>
#include <vector>

namespace gradcheck {

/// A kernel broke the calling convention.
struct Violation {
    int order = 0;
    std::string tensor; ///< The slot it concerns; empty if it concerns the whole pass.
    std::string kind;   ///< "unwritten", "out_of_bounds" or "input_modified".
    std::string message;
};

/// Whether the device takes the graph as one fused kernel.
bool runs_fused(const Device& device, const Call& call);

/// The device's answer; for a graph that it runs node by node, the least of its nodes' answers.
Support support_for(Device& device, const Call& call);

/// The device's kernel, or a graph's kernels node by node, with the checks around every pass. Its
/// `run` reads plain contiguous tensors, which it lays out as the call's operands say if the device
/// takes strides, and *replaces* what the pass writes with contiguous tensors. It appends to
/// `violations`. With `strided_results`, the device writes into tensors with gaps.
std::unique_ptr<Kernel> checked_kernel(Device& device, const Call& call,
                                       std::vector<Violation>& violations,
                                       bool strided_results = false);

struct Execution {
    Frame frame;
    int order = -1;     ///< The last pass that ran.
    std::string reason; ///< Why a pass was unsupported.
    std::vector<Violation> violations;
};

/// Runs the passes up to `call.order` on the inputs, grad_outputs and directions of `data`.
/// Throws Crash.
Execution execute(Device& device, const Call& call, const Frame& data,
                  bool strided_results = false);

} // namespace gradcheck
