#pragma once

#include <gradcheck/device.hpp>

#include <memory>
#include <string>
#include <vector>

namespace gradcheck {

struct DeviceOptions {
    /// The seconds that one pass of an isolated device may take. 0: no limit.
    double timeout = 120;
    /// The interpreter for devices written in Python: a path, or a name to look up on PATH.
    std::string python = "python3";
    /// Copies what isolated kernels print to standard error. Otherwise only a crash shows it.
    bool show_output = false;
};

/// Opens `cpu`; `emulated:GPU`; a shipped plug-in (`onednn`, `opencl`, `cuda`); a framework
/// (`torch`, `jax`, `paddle`, each with any `:mode`); or the path of a plug-in or of a Python file.
/// All but the first two run in worker processes, which end with the device. Throws Error with the
/// cause.
std::shared_ptr<Device> open_device(const std::string& name, const DeviceOptions& options = {});

/// The names that `open_device` knows, whether or not they open on this machine.
std::vector<std::string> device_names();

} // namespace gradcheck
