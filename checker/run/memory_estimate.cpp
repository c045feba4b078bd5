#include "checker/run/memory_estimate.hpp"

#include <gradcheck/op.hpp>

namespace gradcheck {

double memory_estimate(const Call& call) {
    double elements = call.definition ? call.definition->scratch_elements(call) : 0;
    const auto count = [&](const std::vector<Operand>& operands) {
        for (const Operand& operand : operands) {
            elements += static_cast<double>(element_count(operand.shape)) *
                        (operand.differentiated ? 1 + 1.5 * call.order : 1);
        }
    };
    count(call.inputs);
    count(call.outputs);
    double bytes = elements * (call.dtype == DType::fp64 ? 64 : bytes_of_an_element);
    for (const Node& node : call.nodes) {
        bytes += memory_estimate(node.call);
    }
    return bytes;
}

} // namespace gradcheck
