#include "checker/run/available_memory.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <optional>
#include <sstream>

namespace gradcheck {
namespace {

/// The number after `key` at the start of a line; with no key, the file's first number.
std::optional<double> read_number(const std::string& file, const std::string& key = "") {
    std::ifstream lines(file);
    for (std::string line; std::getline(lines, line);) {
        double number = 0;
        if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number) {
            return number;
        }
    }
    return std::nullopt;
}

struct Hierarchy {
    const char* controller; ///< Between the colons of /proc/self/cgroup.
    const char* mount;
    const char* limit;
    const char* held; ///< In memory.stat. The page cache gives way, so it does not count.
};

constexpr Hierarchy version_2{"::", "/sys/fs/cgroup", "/memory.max", "anon "};
constexpr Hierarchy version_1{":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                              "total_rss "};

/// A limit on any group above the process's own binds it too.
double left_in(const Hierarchy& hierarchy, const std::string& root) {
    const std::string controller = hierarchy.controller;
    std::ifstream groups(root + "/proc/self/cgroup");
    double left = HUGE_VAL;
    for (std::string line; std::getline(groups, line);) {
        const std::size_t at = line.find(controller + "/");
        if (at == std::string::npos) {
            continue;
        }
        for (std::string group = line.substr(at + controller.size()) + "/"; !group.empty();) {
            group.erase(group.rfind('/'));
            const std::string folder = root + hierarchy.mount + group;
            left = std::min(left,
                            read_number(folder + hierarchy.limit).value_or(HUGE_VAL) -
                                read_number(folder + "/memory.stat", hierarchy.held).value_or(0));
        }
    }
    return left;
}

double limit_on(decltype(RLIMIT_AS) resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 ? static_cast<double>(limit.rlim_cur) : HUGE_VAL;
}

/// The lower of `ulimit -v` and `ulimit -d`, in bytes.
double resource_limit() { return std::min(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)); }

} // namespace

double available_memory(const std::string& root) {
    const auto kilobytes = read_number(root + "/proc/meminfo", "MemAvailable:");
    double bytes = kilobytes ? *kilobytes * 1024
                             : static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                                   static_cast<double>(sysconf(_SC_PAGESIZE));
    bytes = std::min({bytes, left_in(version_1, root), left_in(version_2, root), resource_limit()});
    return std::max(bytes, 0.0);
}

double left_under_ulimit() {
    const auto used = [](const char* key) {
        return read_number("/proc/self/status", key).value_or(0) * 1024;
    };
    return std::min(limit_on(RLIMIT_AS) - used("VmSize:"), limit_on(RLIMIT_DATA) - used("VmData:"));
}

int fit_threads_to_ulimit(int wanted) {
    constexpr double stack_bytes = 8 << 20;
    constexpr double arena_bytes = 64 << 20;
    const double share = resource_limit() / 8;
    if (share < 2 * wanted * arena_bytes) { // A job's thread, and one that helps with its loops.
        // A thread that is denied an arena would map a page for each allocation.
        mallopt(M_ARENA_MAX, static_cast<int>(std::max(share / arena_bytes, 1.0)));
    }
    return static_cast<int>(std::clamp<double>(share / stack_bytes, 1, wanted));
}

} // namespace gradcheck
