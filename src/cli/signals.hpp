#pragma once

#include <atomic>

// The signals that ask a program to end: SIGINT from Ctrl-C, SIGTERM from a CI server, and SIGHUP
// from a terminal that has gone, unless that was ignored at the start, as under nohup. However the
// process ends, its workers end with it.

namespace gradcheck::cli {

/// From now on they end the process at once, even if it is a container's first.
void end_on_interruptions();

/// From now on they are only noted in `caught_signal`. Another one ends the process, unless it
/// follows at once, as when `timeout` signals both the process and its group.
void catch_interruptions();

extern std::atomic<int> caught_signal;

/// Safe in a signal handler.
[[noreturn]] void die_by(int signal);

} // namespace gradcheck::cli
