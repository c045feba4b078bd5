#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/device.hpp>

#include <cstdint>

namespace gradcheck {

/// What a device and an oracle are both given: contiguous, and each tensor in its own dtype.
struct Data {
    Frame
        frame; ///< Its inputs, grad_outputs and directions, as far as the call's order needs them.
    /// By order: all the floating data that a pass reads was drawn independently, and spans many of
    /// the dtype's values. Its roundings are then known to average out, with no need to measure.
    std::array<bool, 3> independent{};
    /// By order: some of it was drawn, so another attempt gives other data.
    std::array<bool, 3> redrawable{};
};

/// A function of the case's id and seed, `seed`, `attempt` and each tensor's name alone.
Data draw_data(const Case& spec, const Call& call, std::uint64_t seed, int attempt = 0);

/// The case for this call alone, with the frame's inputs, upstream gradients and directions as its
/// given values, and nothing recorded. It no longer depends on any seed.
Case with_given_data(Case spec, const Call& call, const Frame& frame);

/// The part of the case that describes one of its call's inputs.
TensorSpec& input_spec(Case& spec, const Operand& operand);

/// What the case says of an upstream gradient or a direction; by default, nothing. "y" stands for
/// each of y[0], y[1], ..., where only a device knows how many there are.
TensorSpec cotangent_spec(const std::map<std::string, TensorSpec>& given, const std::string& name);

/// The tensor that `spec` describes. `stream` picks the random numbers. Throws Error for a value
/// that the tensor's own dtype cannot hold.
Tensor make_tensor(const TensorSpec& spec, const Operand& operand, std::uint64_t stream);

} // namespace gradcheck
