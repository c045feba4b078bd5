#pragma once

#include "checker/data/inputs.hpp"

#include <gradcheck/result.hpp>

#include <span>

namespace gradcheck {

/// Judges the device's derivatives by finite differences of its own lower pass: one result for each
/// of `slots(call)`. `got` is its execution on `data`, and `precisions` is by order. Throws Crash.
std::vector<TensorResult> judge_by_fd(Device& device, const Call& call, const Data& data,
                                      const Frame& got, std::span<const Precision> precisions,
                                      std::uint64_t seed);

} // namespace gradcheck
