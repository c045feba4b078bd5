#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// Each command is a function, in a file of its name, that returns the exit status. What it throws
/// is printed, and the status is then 2.
namespace gradcheck::cli {

inline constexpr int exit_passed = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_unusable = 2;

} // namespace gradcheck::cli
