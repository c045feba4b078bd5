#include "cli/signals.hpp"

#include <chrono>
#include <csignal>
#include <cstdlib>

namespace gradcheck::cli {
namespace {

void handle_interruptions(void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART | SA_NODEFER; // So that a handler can die by its own signal.
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    struct sigaction hang_up{};
    sigaction(SIGHUP, nullptr, &hang_up);
    if (hang_up.sa_handler != SIG_IGN) {
        sigaction(SIGHUP, &action, nullptr);
    }
}

} // namespace

std::atomic<int> caught_signal = 0;

void end_on_interruptions() { handle_interruptions(die_by); }

void catch_interruptions() {
    using Clock = std::chrono::steady_clock;
    static std::atomic<Clock::time_point> caught_at;
    handle_interruptions([](int signal) {
        if (caught_signal == 0) {
            caught_at = Clock::now();
            caught_signal = signal;
        } else if (signal != SIGHUP && // The terminal and its shell each send one.
                   Clock::now() - caught_at.load() > std::chrono::seconds(1)) {
            die_by(signal);
        }
    });
}

void die_by(int signal) {
    // A shell stops its script only if we die by the signal.
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    std::_Exit(128 + signal); // As a container's first process, we outlive it.
}

} // namespace gradcheck::cli
