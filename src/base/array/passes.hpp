#pragma once

#include "base/array/arithmetic.hpp"
#include "base/core/frame_lists.hpp"

#include <gradcheck/device.hpp>

#include <array>
#include <optional>

namespace gradcheck {

/// Runs one pass of the call's analytic kernels on the inputs, upstream gradients and directions of
/// `frame`, and returns an array for each slot of that order. An absent one is zero.
Arrays run_kernels(const Arithmetic& arithmetic, const Call& call, int pass, const Frame& frame,
                   const Arrays& draws);

/// The same for passes 0 and 1, if the op has a way to run them at once.
std::optional<std::array<Arrays, 2>> run_both_passes(const Arithmetic& arithmetic, const Call& call,
                                                     const Frame& frame, const Arrays& draws);

} // namespace gradcheck
