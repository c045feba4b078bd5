#pragma once

#include <gradcheck/device.hpp>

#include <array>
#include <span>

namespace gradcheck {

/// One list of a Frame.
struct FrameList {
    Tensors Frame::* tensors;
    std::vector<Operand> Call::* operands;
    const char* prefix; ///< Before an operand's name.
    int first_pass;     ///< It is read from this pass on, or written by it.
    bool written;
    bool read_later = false;

    [[nodiscard]] bool is_written(int pass) const { return written && pass == first_pass; }
    [[nodiscard]] bool is_read(int pass) const {
        return written ? read_later && pass > first_pass : pass >= first_pass;
    }
};

inline constexpr std::array<FrameList, 7> frame_lists{{
    {&Frame::inputs, &Call::inputs, "input ", 0, false},
    {&Frame::outputs, &Call::outputs, "", 0, true, true},
    {&Frame::grad_outputs, &Call::outputs, "the upstream gradient of ", 1, false},
    {&Frame::grads, &Call::inputs, "grad.", 1, true},
    {&Frame::directions, &Call::inputs, "the direction for ", 2, false},
    {&Frame::grads2, &Call::inputs, "grad2.", 2, true},
    {&Frame::jvps, &Call::outputs, "jvp.", 2, true},
}};

/// A pass reads what those before it read, and one list more.
struct Pass {
    const char* name;
    const FrameList* reads;
    std::span<const Slot::Kind> writes;
};

inline constexpr std::array slot_kinds{Slot::Kind::output, Slot::Kind::grad, Slot::Kind::grad2,
                                       Slot::Kind::jvp};

/// By order.
inline constexpr std::array<Pass, 3> passes{{
    {"forward", &frame_lists[0], std::span(slot_kinds).subspan(0, 1)},
    {"backward", &frame_lists[2], std::span(slot_kinds).subspan(1, 1)},
    {"double backward", &frame_lists[4], std::span(slot_kinds).subspan(2, 2)},
}};

inline const char* pass_name(int pass) { return passes.at(pass).name; }

/// The list that holds the slots of a kind.
inline const FrameList& list_of(Slot::Kind kind) {
    return frame_lists.at(std::array{1, 3, 5, 6}.at(static_cast<std::size_t>(kind)));
}

/// The frame's tensor for a slot of `call`, with room made for it.
Tensor& place_of(const Slot& slot, const Call& call, Frame& frame);

/// The tensors that the passes up to `order` read.
Tensors tensors_read(const Frame& frame, int order);

/// The slots of one order.
std::vector<Slot> slots_of_order(const Call& call, int order);

/// The call, asking for no derivative above `order`.
Call up_to_order(Call call, int order);

/// A graph's nodes; an op is a graph of one node.
std::vector<Node> nodes_of(const Call& call);

/// A number among a node's inputs is a node of its own just before it, which has no definition and
/// which no device runs. Its attribute `value` is its one output.
inline bool is_number(const Node& node) { return node.call.inputs.empty(); }
/// The same of a graph's value.
bool is_number(const Call& graph, std::size_t value);
inline double number_of(const Node& node) { return node.call.attr("value").number(); }

} // namespace gradcheck
