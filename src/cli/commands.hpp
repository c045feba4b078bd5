#pragma once

#include "devices/open.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// Each command is a function, in a file of its name, that returns the exit status. What it throws
/// is printed, and the status is then 2.
namespace gradcheck::cli {

inline constexpr int exit_passed = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_unusable = 2;

/// Where each format is written: nowhere if empty, and to standard output if "-".
struct ReportPaths {
    std::string json;
    std::string html;
    std::string junit;
    std::string markdown;
};

struct RunOptions {
    std::vector<std::string> specs;
    std::vector<std::string> devices;
    std::vector<std::string> dtypes;
    std::vector<std::string> filters;
    std::vector<std::string> cases;
    std::vector<std::string> tags;
    int order = 2;
    std::string shard;
    std::string seed = "0";
    std::string oracle = "precise";
    std::vector<std::string> policies;
    int jobs = 0; ///< 0: one for each core.
    DeviceOptions device;
    bool fail_fast = false;
    bool strict = false;
    std::string baseline;
    bool shrink = false;
    std::string failures = "gradcheck-failures"; ///< The folder for shrunk cases.
    ReportPaths reports;
};

int run_command(const RunOptions& options);
int list_command(const RunOptions& options);

struct OpsOptions {
    std::vector<std::string> names;
    bool markdown = false;
};

int ops_command(const OpsOptions& options);

struct ExportOptions : RunOptions {
    std::string out;
};

int export_command(const ExportOptions& options);

/// Its `specs` are ops' names, or spec files whose cases serve as examples.
struct ExploreCommandOptions : RunOptions {
    std::optional<Index> count;
    std::optional<double> seconds;
};

int explore_command(const ExploreCommandOptions& options);

struct MutateOptions : RunOptions {
    std::string out;
};

int mutate_command(const MutateOptions& options);

struct DevicesOptions {
    std::vector<std::string> devices; ///< Otherwise all that have a name.
    std::vector<std::string> specs;   ///< The cases to ask about. Otherwise the shipped ones.
    std::string json;
    DeviceOptions device;
};

int devices_command(const DevicesOptions& options);

struct ReportOptions {
    std::vector<std::string> files;
    bool strict = false;
    std::string baseline;
    ReportPaths reports;
};

int report_command(const ReportOptions& options);

struct CompareOptions {
    std::string old_file;
    std::string new_file;
    ReportPaths reports;
};

int compare_command(const CompareOptions& options);

} // namespace gradcheck::cli
