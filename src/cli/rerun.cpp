#include "cli/rerun.hpp"

#include "reports/wording.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::cli {
namespace {

using reports::shell_word;

template <class T> std::string unless_usual(std::string_view name, const T& value, const T& usual) {
    return value == usual ? "" : flag(name, fmt::format("{}", value));
}

std::string worker_flags(const DeviceOptions& options) {
    const DeviceOptions usual;
    return unless_usual("--timeout", options.timeout, usual.timeout) +
           unless_usual("--python", options.python, usual.python);
}

/// The flag that selects this case and no other.
std::string case_flag(const Case& spec, const std::vector<Case>& cases) {
    // A terminal would not show a control character as it is, so a wildcard stands in for it.
    std::string pattern = spec.id;
    std::replace_if(
        pattern.begin(), pattern.end(),
        [](unsigned char letter) { return letter < 0x20 || letter == 0x7F; }, '?');
    const auto matches_another = [&](const Case& other) {
        return &other != &spec && other.file == spec.file &&
               reports::glob_matches(pattern, other.id);
    };
    const bool exact = pattern == spec.id
                           ? pattern.find_first_of("*?") == std::string::npos
                           : std::none_of(cases.begin(), cases.end(), matches_another);
    return exact ? flag("--filter", pattern) : flag("--case", spec.id);
}

} // namespace

std::string flag(std::string_view name, std::string_view value) {
    return fmt::format(" {}{}{}", name, value.starts_with('-') ? "=" : " ", shell_word(value));
}

std::string device_flags(const RunOptions& options, const std::string& device) {
    return flag("--device", device) +
           unless_usual("--oracle", options.oracle, RunOptions().oracle) +
           worker_flags(options.device);
}

std::string policy_flags(std::span<const std::string> policies) {
    std::string flags;
    for (const std::string& policy : policies) {
        flags += flag("--policy", policy);
    }
    return flags;
}

std::string data_flags(const RunOptions& options) {
    const RunOptions usual;
    return unless_usual("--order", options.order, usual.order) +
           unless_usual("--seed", options.seed, usual.seed) + policy_flags(options.policies);
}

Reruns::Reruns(const RunOptions& options, const std::vector<Case>& cases, const Devices& devices)
    : options_(options), cases_(cases), devices_(devices) {
    for (const Case& spec : cases) {
        auto& ops = undefined_ops_[spec.file];
        if (spec.graph.empty() && !find_op(spec.op)) {
            ops.insert(spec.op);
        }
    }
}

std::string Reruns::loading_flags(const std::string& file, const Device* device) const {
    std::set<std::string> unknown = undefined_ops_.at(file);
    const auto learn_from = [&](const Device& it) {
        return std::erase_if(unknown, [&](const std::string& op) {
            return std::ranges::count(it.info().ops, op) > 0;
        });
    };
    if (device != nullptr) {
        learn_from(*device);
    }
    std::string flags;
    for (std::size_t i = 0; i < devices_.all.size(); ++i) {
        flags += learn_from(*devices_.all[i]) > 0 ? flag("--device", devices_.arguments[i]) : "";
    }
    return flags;
}

std::string Reruns::command(const Task& task, std::size_t position) const {
    const std::string& file = task.spec->file;
    const bool on_device = task.kind == Task::Kind::devices;
    const std::string start = "gradcheck run " +
                              shell_word(file.starts_with('-') ? "./" + file : file) +
                              case_flag(*task.spec, cases_);
    const std::string others = loading_flags(file, on_device ? devices_.all[position] : nullptr);
    if (task.kind == Task::Kind::refusal) {
        return others.empty() ? start : start + others + worker_flags(options_.device);
    }
    const std::string device(on_device ? devices_.arguments[position] : reports::recorded_device);
    return start + device_flags(options_, device) + others + flag("--dtype", name(task.dtype)) +
           data_flags(options_) + (options_.strict ? " --strict" : "");
}

} // namespace gradcheck::cli
