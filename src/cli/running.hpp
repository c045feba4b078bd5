#pragma once

#include "cli/commands.hpp"
#include "cli/outputs.hpp"

#include <gradcheck/case.hpp>

#include <chrono>
#include <exception>

// What the commands that run devices share.

namespace gradcheck::cli {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start);

/// How many jobs run at once. Limits the threads of parallel loops to match.
int choose_threads(const RunOptions& options);

/// Ends the program by the signal that was caught.
[[noreturn]] void publish_and_die(const Outputs& outputs, const reports::Report& report,
                                  const std::string& preface = "");

/// The devices of a run, but for `recorded`.
struct Devices {
    std::vector<std::shared_ptr<Device>> owned;
    std::vector<Device*> all;
    std::vector<std::string> arguments;
    std::vector<std::string> ops;
};

Devices open_devices(const RunOptions& options, std::vector<reports::DeviceRecord>& records);

/// Loads the specs, spares them and the policy file from `outputs`, and vets the policy's op names.
std::vector<Case> load_cases(const RunOptions& options, std::span<const std::string> paths,
                             std::span<const std::string> device_ops, const Policy& policy,
                             const Outputs& outputs);

std::string message_of(const std::exception_ptr& error);

} // namespace gradcheck::cli
