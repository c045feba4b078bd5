#pragma once

#include <string>

namespace gradcheck {

/// The bytes that this process can still take: the least of what the system has available, what
/// its control groups (a container's or a Slurm job's) have left, and its own resource limits.
/// `root` goes before /proc and /sys.
double available_memory(const std::string& root = "");

/// What `ulimit -v` and `-d` leave of their limits now. In a process that has a framework loaded,
/// that is gigabytes less than the limits.
double left_under_ulimit();

/// `ulimit` counts what a thread reserves and never touches: its stack, and an arena of glibc's
/// malloc. Holds each kind to an eighth of the limit, and returns how many threads that allows.
/// Call it before any thread starts.
int fit_threads_to_ulimit(int wanted);

} // namespace gradcheck
