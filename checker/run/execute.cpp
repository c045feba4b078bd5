#include "checker/run/execute.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/signature.hpp"
#include "checker/run/graph_kernel.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

bool runs_by_node(const Device& device, const Call& call) {
    return !call.nodes.empty() && !runs_fused(device, call);
}

std::unique_ptr<Kernel> make_kernel(Device& device, const Call& call, const Support& support,
                                    std::vector<Violation>& violations, bool strided_results) {
    // A kernel that runs thousands of times would otherwise report one fault as many.
    const auto report = [&violations](Violation found) {
        const auto same = [&found](const Violation& known) {
            return known.order == found.order && known.tensor == found.tensor &&
                   known.kind == found.kind;
        };
        if (std::none_of(violations.begin(), violations.end(), same)) {
            violations.push_back(std::move(found));
        }
    };
    return runs_by_node(device, call)
               ? graph_kernel(device, call, strided_results, report)
               : guarded_kernel(device, call, support, strided_results, report);
}

} // namespace

bool runs_fused(const Device& device, const Call& call) {
    const auto& ops = device.info().ops;
    return !call.nodes.empty() && call.op != unnamed_graph &&
           std::find(ops.begin(), ops.end(), call.op) != ops.end();
}

Support support_for(Device& device, const Call& call) {
    if (call.mode != Mode::rev) {
        const std::string ability = call.mode == Mode::vmap       ? "batching"
                                    : call.mode == Mode::gradient ? "third order"
                                                                  : "forward mode";
        if (std::ranges::count(device.info().modes, call.mode) == 0) {
            return {.reason = device.info().name + " has no " + ability};
        }
        if (runs_by_node(device, call)) {
            return {.reason = "a graph that runs node by node has no " + ability};
        }
    }
    if (!runs_by_node(device, call)) {
        const Support support = device.supports(call);
        return support.order < 0 || support.mixed || !is_mixed(call)
                   ? support
                   : Support{.reason = undeclared_mix(device.info().name, call)};
    }
    if (call.op != unnamed_graph && !device.info().expands_named_graphs) {
        return {.reason = device.info().name + " does not declare the fused op '" + call.op + "'"};
    }
    Support least{.order = 2};
    for (const Node& node : call.nodes) {
        if (is_number(node)) {
            continue;
        }
        const Support support = support_for(device, node_call(device, call, node));
        const bool limits = support.order < 0 || node.call.order > 0;
        if (limits && support.order < least.order) {
            least.order = support.order;
            least.reason = "node '" + node.name + "' (" + node.call.op + "): " + support.reason;
        }
        // Each node gets the strides that it takes, so one that does is worth a strided run.
        least.strides = least.strides || support.strides;
        least.output_strides = least.output_strides || support.output_strides;
    }
    return least;
}

std::unique_ptr<Kernel> checked_kernel(Device& device, const Call& call,
                                       std::vector<Violation>& violations, bool strided_results) {
    return make_kernel(device, call, support_for(device, call), violations, strided_results);
}

Execution execute(Device& device, const Call& call, const Frame& data, bool strided_results) {
    Execution execution{.frame = {.inputs = data.inputs,
                                  .grad_outputs = data.grad_outputs,
                                  .directions = data.directions}};
    try {
        const Support support = support_for(device, call);
        if (support.order < call.order) {
            execution.reason = support.reason;
        }
        if (support.order >= 0) {
            const auto kernel =
                make_kernel(device, call, support, execution.violations, strided_results);
            while (execution.order < std::min(call.order, support.order)) {
                kernel->run(execution.order + 1, execution.frame);
                ++execution.order;
            }
            kernel->close();
        }
    } catch (const Unsupported& refusal) {
        execution.reason = refusal.what();
    }
    return execution;
}

} // namespace gradcheck
