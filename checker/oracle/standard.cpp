#include "checker/oracle/standard.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/gpus.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

Precision loosest(Precision a, const Precision& b) {
    a.tier = std::max(a.tier, b.tier);
    a.accumulator = format_of(a.accumulator).bits <= format_of(b.accumulator).bits ? a.accumulator
                                                                                   : b.accumulator;
    const auto least_set = [](int x, int y) { return x > 0 && y > 0 ? std::min(x, y) : x + y; };
    a.truncate_every = least_set(a.truncate_every, b.truncate_every);
    a.operand_bits = least_set(a.operand_bits, b.operand_bits);
    a.flush_to_zero = a.flush_to_zero || b.flush_to_zero;
    a.flush_inputs = a.flush_inputs || b.flush_inputs;
    a.fp8_overflow = a.fp8_overflow == b.fp8_overflow ? a.fp8_overflow : Overflow::either;
    a.kinks = std::min(a.kinks, b.kinks);
    a.library_error = std::max(a.library_error, b.library_error);
    if (b.tensor_cores != a.tensor_cores && b.tensor_cores != TensorCores::none) {
        a.tensor_cores =
            a.tensor_cores == TensorCores::none ? b.tensor_cores : TensorCores::any_gpu;
    }
    a.fast_math = a.fast_math || b.fast_math;
    return a;
}

/// What the rules for its op allow a node, and what those that name the graph allow beyond that.
/// A kernel's higher passes read the results of its lower ones.
std::vector<Precision> node_precisions(const std::array<Policy, 3>& policies, const Call& graph,
                                       const std::string& op) {
    std::array<Policy, 3> as_graph = policies;
    for (Policy& policy : as_graph) {
        for (PolicyRule& rule : policy.rules) {
            std::ranges::replace(rule.ops, graph.op, op);
        }
    }
    std::vector<Precision> found;
    for (int pass = 0; pass <= graph.order; ++pass) {
        const Precision own = loosest(precision_for(policies, op, graph.dtype, pass),
                                      precision_for(as_graph, op, graph.dtype, pass));
        found.push_back(pass == 0 ? own : loosest(own, found.back()));
    }
    return found;
}

} // namespace

Standard standard_for(const Case& spec, const Call& call, const Policy& policy,
                      const Policy& declared, bool fused) {
    const std::array policies{spec.tolerance, policy, declared};
    const std::vector<Node> kernels = fused ? std::vector<Node>() : nodes_of(call);
    Standard standard{.fused = fused};
    for (int order = 0; order <= call.order; ++order) {
        // One kernel answers for itself, whatever the graph around it is called.
        Precision precision = precision_for(
            policies,
            kernels.size() == 1 && call.op == unnamed_graph ? kernels[0].call.op : call.op,
            call.dtype, order);
        for (const Node& node : kernels) {
            // Among several nodes, each one's lower passes run inside the graph's higher ones.
            for (int pass = kernels.size() == 1 ? order : 0; pass <= order && !is_number(node);
                 ++pass) {
                precision =
                    loosest(precision, precision_for(policies, node.call.op, call.dtype, pass));
            }
        }
        standard.precisions.push_back(precision);
    }
    for (std::size_t n = 0; kernels.size() > 1 && n < kernels.size(); ++n) {
        standard.nodes.push_back(is_number(kernels[n])
                                     ? standard.precisions
                                     : node_precisions(policies, call, kernels[n].call.op));
    }
    return standard;
}

Standard changed(Standard standard, const std::function<void(Precision&)>& change) {
    std::ranges::for_each(standard.precisions, change);
    for (std::vector<Precision>& node : standard.nodes) {
        std::ranges::for_each(node, change);
    }
    return standard;
}

Standard with_open_kinks(Standard standard) {
    return changed(std::move(standard), [](Precision& it) { it.kinks = Kinks::either; });
}

void allow_unasked_tf32(Precision& precision) {
    if (precision.tensor_cores != TensorCores::none && precision.operand_bits == 0) {
        precision.operand_bits = tf32_bits;
    }
}

} // namespace gradcheck
