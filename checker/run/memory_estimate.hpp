#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// A value, its errors and the device's copies. fp64 has twice the digits, and takes 64.
inline constexpr double bytes_of_an_element = 48;

/// Roughly the most memory that checking the call takes, in bytes.
double memory_estimate(const Call& call);

} // namespace gradcheck
