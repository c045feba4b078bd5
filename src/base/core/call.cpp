#include "base/core/frame_lists.hpp"

#include <algorithm>
#include <numeric>

namespace gradcheck {

const Value& Call::attr(std::string_view name) const {
    const auto found = attrs.find(name);
    if (found == attrs.end()) {
        throw Error(op + " has no attribute '" + std::string(name) + "'");
    }
    return found->second;
}

std::optional<std::size_t> Call::find_input(std::string_view name) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].name == name || inputs[i].port == name) {
            return i;
        }
    }
    return std::nullopt;
}

const Shape& Call::shape(std::string_view input) const {
    const auto found = find_input(input);
    if (!found) {
        throw Error(op + " has no input '" + std::string(input) + "'");
    }
    return inputs[*found].shape;
}

bool Call::wants(std::string_view input) const {
    const auto found = find_input(input);
    return found && inputs[*found].differentiated;
}

bool is_mixed(const Call& call) {
    const auto differs = [&](const Operand& operand) {
        return is_floating(operand.dtype) && operand.dtype != call.dtype;
    };
    return std::ranges::any_of(call.inputs, differs) || std::ranges::any_of(call.outputs, differs);
}

std::vector<Slot> slots_of_order(const Call& call, int order) {
    std::vector<Slot> found;
    for (const Slot::Kind kind : passes.at(order).writes) {
        const FrameList& list = list_of(kind);
        const std::vector<Operand>& operands = call.*list.operands;
        for (std::size_t i = 0; i < operands.size() && order <= call.order; ++i) {
            if (const Operand& operand = operands[i]; order == 0 || operand.differentiated) {
                found.push_back(
                    {kind, i, list.prefix + operand.name, order, operand.shape, operand.dtype});
            }
        }
    }
    return found;
}

std::vector<Slot> slots(const Call& call) {
    std::vector<Slot> all;
    for (int order = 0; order < std::ssize(passes); ++order) {
        std::ranges::move(slots_of_order(call, order), std::back_inserter(all));
    }
    return all;
}

const Tensor& Frame::operator[](const Slot& slot) const {
    static const Tensor absent;
    const Tensors& list = this->*list_of(slot.kind).tensors;
    return slot.operand < list.size() ? list[slot.operand] : absent;
}

Tensor& place_of(const Slot& slot, const Call& call, Frame& frame) {
    const FrameList& list = list_of(slot.kind);
    (frame.*list.tensors).resize((call.*list.operands).size());
    return (frame.*list.tensors)[slot.operand];
}

Tensors tensors_read(const Frame& frame, int order) {
    Tensors found;
    for (const Pass& pass : std::span(passes).first(order + 1)) {
        std::ranges::copy_if(frame.*pass.reads->tensors, std::back_inserter(found),
                             [](const Tensor& tensor) { return static_cast<bool>(tensor); });
    }
    return found;
}

Call up_to_order(Call call, int order) {
    call.order = std::min(call.order, order);
    for (Node& node : call.nodes) {
        node.call.order = std::min(node.call.order, order);
    }
    return call;
}

std::vector<Node> nodes_of(const Call& call) {
    if (!call.nodes.empty()) {
        return call.nodes;
    }
    Node only{call.op, call, std::vector<std::size_t>(call.inputs.size()), call.inputs.size()};
    std::iota(only.arguments.begin(), only.arguments.end(), 0);
    return {only};
}

bool is_number(const Call& graph, std::size_t value) {
    const auto node = std::ranges::lower_bound(graph.nodes, value, {}, &Node::first_value);
    return node != graph.nodes.end() && node->first_value == value && is_number(*node);
}

std::vector<Shape> Device::output_shapes(const Call& call) {
    throw Unsupported(info().name + " does not say what shape '" + call.op + "' returns");
}

std::string_view name(Mode mode) {
    return std::array{"rev", "fwd", "vmap", "fwd_over_rev", "gradient"}.at(
        static_cast<std::size_t>(mode));
}

std::string_view name(Refusal refusal) {
    return std::array{"type", "value", "shape"}.at(static_cast<std::size_t>(refusal));
}

} // namespace gradcheck
