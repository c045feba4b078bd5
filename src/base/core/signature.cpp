#include "base/core/signature.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/text.hpp"

#include <algorithm>

namespace gradcheck {

std::string signature_of(const Call& call) {
    const auto listed = [](const std::vector<Operand>& operands) {
        std::vector<std::string> words;
        for (const Operand& operand : operands) {
            if (is_floating(operand.dtype) && operand.role == Operand::Role::data) {
                words.push_back(operand.name + " " + std::string(name(operand.dtype)));
            }
        }
        return join(words);
    };
    return listed(call.inputs) + (call.outputs.empty() ? "" : " -> " + listed(call.outputs));
}

bool reads_fp8(const Call& call) {
    return std::ranges::any_of(nodes_of(call), [](const Node& node) {
        return std::ranges::any_of(node.call.inputs, is_fp8, &Operand::dtype);
    });
}

std::string undeclared_mix(const std::string& device, const Call& call) {
    return device + " does not declare mixed dtypes for " + call.op + ", here " +
           signature_of(call);
}

} // namespace gradcheck
