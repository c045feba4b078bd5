#pragma once

#include "base/array/arithmetic.hpp"
#include "base/core/frame_lists.hpp"

#include <gradcheck/device.hpp>

#include <array>
#include <optional>

namespace gradcheck {

// The op's analytic kernels, with wider operands and results narrowed where autocast may do that.
Arrays forward_of(const Call& call, const Arrays& inputs);
Arrays backward_of(const Call& call, const Arrays& inputs, const Arrays& gy);
/// The gradients of the inputs, and the jvps.
std::pair<Arrays, Arrays> double_backward_of(const Call& call, const Arrays& inputs,
                                             const Arrays& gy, const Arrays& directions);

/// Runs one pass of the call's analytic kernels on the inputs, upstream gradients and directions of
/// `frame`, and returns an array for each slot of that order. An absent one is zero.
Arrays run_kernels(const Arithmetic& arithmetic, const Call& call, int pass, const Frame& frame,
                   const Arrays& draws);

/// The same for passes 0 and 1, if the op has a way to run them at once.
std::optional<std::array<Arrays, 2>> run_both_passes(const Arithmetic& arithmetic, const Call& call,
                                                     const Frame& frame, const Arrays& draws);

} // namespace gradcheck
