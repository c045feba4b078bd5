#pragma once

#include "checker/oracle/precise/truth.hpp"

#include <gradcheck/device.hpp>

namespace gradcheck {

/// Tied inputs may share a gradient in any way, but its sum over them is fixed. Fails the result
/// of a gradient for which it is not. `truths` and `results` are those of the first order.
void judge_ties(const Call& call, const Frame& got, std::span<const Truth> truths,
                std::span<TensorResult> results);

} // namespace gradcheck
