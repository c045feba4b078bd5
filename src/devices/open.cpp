#include "devices/open.hpp"

#include "base/array/tensor_cores.hpp"
#include "base/core/location.hpp"
#include "base/core/text.hpp"
#include "devices/cpu/emulated.hpp"
#include "devices/isolation/isolation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

namespace gradcheck {
namespace {

namespace fs = std::filesystem;

constexpr std::array shipped_plugins{"onednn", "opencl", "cuda"};
constexpr std::array frameworks{"torch", "jax", "paddle"};

bool is_among(std::string_view name, std::span<const char* const> names) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

/// A file that is built in src/devices/`folder`, and installed in gradcheck/ beside the library.
fs::path companion(const std::string& folder, const std::string& file) {
    const fs::path built = this_library().parent_path() / "src" / "devices" / folder / file;
    return fs::exists(built) ? built : this_library().parent_path() / "gradcheck" / file;
}

WorkerCommand plugin_command(const fs::path& plugin) {
    return {.arguments = {companion("worker", "gradcheck-worker"), this_library(),
                          fs::absolute(plugin)}};
}

WorkerCommand python_command(const std::string& device, const DeviceOptions& options) {
    // The package of a build folder, of an installed tree, or of a wheel, which holds the library.
    const fs::path folder = this_library().parent_path();
    for (const char* package : {"python/gradcheck", "gradcheck/python/gradcheck", ".."}) {
        if (const fs::path script = folder / package / "_worker.py"; fs::exists(script)) {
            return {.arguments = {options.python, "-u", script, device},
                    .environment = {"GRADCHECK_LIBRARY=" + this_library().string()},
                    .startup = 300};
        }
    }
    throw Error("the Python package is not installed beside " + this_library().string());
}

WorkerCommand command_for(const std::string& name, const DeviceOptions& options) {
    const std::string word = lower_case(name);
    if (is_among(word, shipped_plugins)) {
        const fs::path plugin = companion(word, word + ".so");
        if (!fs::exists(plugin)) {
            throw Error(fmt::format("the device '{0}' is not part of this build: install what it "
                                    "needs (docs/devices.md), and configure with -D{0}=enabled",
                                    word));
        }
        return plugin_command(plugin);
    }
    const bool is_path = name.find_first_of("./") != std::string::npos;
    if (!is_path && is_among(word.substr(0, word.find(':')), frameworks)) {
        return python_command(word, options);
    }
    if (!is_path) {
        const std::vector<std::string> known = device_names();
        throw Error(fmt::format("unknown device '{}'{} (use {}, or the path of a .so or .py file)",
                                name, suggestion(word, known), join(known)));
    }
    std::error_code error;
    if (!fs::is_regular_file(name, error)) {
        throw Error(fmt::format("cannot open device '{}': {}", name,
                                error ? error.message() : "it is not a file"));
    }
    return word.ends_with(".py") ? python_command(name, options) : plugin_command(name);
}

} // namespace

std::shared_ptr<Device> open_device(const std::string& name, const DeviceOptions& options) {
    if (lower_case(name) == "cpu") {
        return cpu_device();
    }
    if (const std::string prefix = "emulated:"; lower_case(name + ":").starts_with(prefix)) {
        return emulated_device(gpu_named(name.substr(std::min(name.size(), prefix.size()))));
    }
    WorkerCommand command = command_for(name, options);
    command.label = name;
    command.timeout = options.timeout;
    command.show_output = options.show_output;
    if (std::getenv("OMP_WAIT_POLICY") == nullptr) {
        // Workers share the cores, and OpenMP threads that spin would starve each other.
        command.environment.emplace_back("OMP_WAIT_POLICY=passive");
    }
    return supervise(std::move(command));
}

std::vector<std::string> device_names() {
    std::vector<std::string> names{"cpu", "emulated:h100"};
    names.insert(names.end(), shipped_plugins.begin(), shipped_plugins.end());
    names.insert(names.end(), frameworks.begin(), frameworks.end());
    return names;
}

} // namespace gradcheck
