#pragma once

#include <gradcheck/device.hpp>

#include <array>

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

inline const char* pass_name(int pass) {
    return std::array{"forward", "backward", "double backward"}.at(pass);
}

} // namespace gradcheck
