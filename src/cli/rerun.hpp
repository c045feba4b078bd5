#pragma once

#include "cli/plan.hpp"
#include "cli/running.hpp"

#include <map>
#include <set>

// The command lines that give a result again.

namespace gradcheck::cli {

/// ` --flag value`, spelled so that a leading dash is not taken for another flag.
std::string flag(std::string_view name, std::string_view value);

std::string policy_flags(std::span<const std::string> policies);

/// Those that say how to reach the device and how to judge it.
std::string device_flags(const RunOptions& options, const std::string& device);

/// Those that a saved case holds itself: the order, the seed and the policy.
std::string data_flags(const RunOptions& options);

class Reruns {
  public:
    Reruns(const RunOptions& options, const std::vector<Case>& cases, const Devices& devices);

    /// `position` counts the task's results.
    [[nodiscard]] std::string command(const Task& task, std::size_t position) const;

  private:
    /// The further devices without which the file would not load, since only they know an op of it.
    [[nodiscard]] std::string loading_flags(const std::string& file, const Device* device) const;

    const RunOptions& options_;
    const std::vector<Case>& cases_;
    const Devices& devices_;
    std::map<std::string, std::set<std::string>> undefined_ops_; ///< By file.
};

} // namespace gradcheck::cli
