#pragma once

#include <gradcheck/device.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

// A device in other processes, so that a kernel that dies or hangs costs one result.

namespace gradcheck {

/// A program that calls `serve_device`.
struct WorkerCommand {
    std::string label;                    ///< The device as the user named it, for messages.
    std::vector<std::string> arguments;   ///< The first is looked up on PATH.
    std::vector<std::string> environment; ///< "NAME=value", over this process's own.
    double timeout = 0;                   ///< Seconds for one request. 0: no limit.
    double startup = 10;                  ///< Further seconds for opening the device.
    bool show_output = false;             ///< Copies what the worker prints to standard error.
};

/// The device that the command serves. It starts one worker now, and one more for each further
/// thread that uses it at the same time. Throws Error if the device does not open.
std::shared_ptr<Device> supervise(WorkerCommand command);

/// The worker's side: serves the device that `open` returns, on the calling thread, until the
/// supervisor lets go. Returns the process's exit status. What `open` throws becomes the
/// supervisor's Error; Unsupported, Crash and Error from the device cross as themselves, and any
/// other exception as Crash. A kernel's tensors keep their addresses from pass to pass.
int serve_device(const std::function<std::shared_ptr<Device>()>& open);

} // namespace gradcheck
