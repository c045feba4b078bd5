#include <gradcheck/call.hpp>
#include <gradcheck/device.hpp>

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

std::vector<Slot> slots(const Call& call) {
    std::vector<Slot> all;
    const auto add = [&](Slot::Kind kind, const char* prefix, int order, const auto& operands) {
        for (std::size_t i = 0; i < operands.size() && order <= call.order; ++i) {
            if (order == 0 || operands[i].differentiated) {
                all.push_back({kind, i, prefix + operands[i].name, order, operands[i].shape});
            }
        }
    };
    add(Slot::Kind::output, "", 0, call.outputs);
    add(Slot::Kind::grad, "grad.", 1, call.inputs);
    add(Slot::Kind::grad2, "grad2.", 2, call.inputs);
    add(Slot::Kind::jvp, "jvp.", 2, call.outputs);
    return all;
}

const Tensor& Frame::operator[](const Slot& slot) const {
    static const Tensor absent;
    const Tensors& list =
        *std::array{&outputs, &grads, &grads2, &jvps}.at(static_cast<std::size_t>(slot.kind));
    return slot.operand < list.size() ? list[slot.operand] : absent;
}

std::vector<Shape> Device::output_shapes(const Call& call) {
    throw Unsupported(info().name + " does not say what shape '" + call.op + "' returns");
}

std::string_view name(Refusal refusal) {
    return std::array{"type", "value", "shape"}.at(static_cast<std::size_t>(refusal));
}

} // namespace gradcheck
