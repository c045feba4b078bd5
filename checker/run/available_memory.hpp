#pragma once

#include <string>

namespace gradcheck {

/// The bytes that this process can still take: the least of what the system has available, what
/// its control groups (a container's or a Slurm job's) have left, and its own resource limits.
/// `root` goes before /proc and /sys.
double available_memory(const std::string& root = "");

} // namespace gradcheck
