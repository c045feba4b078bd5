#include "python/large_checks.hpp"

#include "checker/run/available_memory.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

namespace gradcheck::python {
namespace {

/// Below this, neither the system's memory nor its page faults are worth asking about.
constexpr double large = 1e8;

/// The bytes that malloc holds and could hand out again.
double idle_in_heap() {
#if __GLIBC_PREREQ(2, 33)
    return static_cast<double>(mallinfo2().fordblks);
#else
    return 0;
#endif
}

} // namespace

void require_memory(double bytes, std::string_view what) {
    if (bytes < large) {
        return;
    }
    constexpr double gibibyte = 1 << 30;
    const double available = std::min(available_memory(), left_under_ulimit()) + idle_in_heap();
    if (bytes > available) {
        throw Error(fmt::format("{} takes about {:.3g} GiB of memory, and {:.3g} GiB is available; "
                                "use smaller shapes or a lower order",
                                what, bytes / gibibyte, available / gibibyte));
    }
}

double bytes_of_replay(const shadowing::Trace& trace) {
    std::vector<std::size_t> last_read(trace.values.size());
    for (std::size_t s = 0; s < trace.steps.size(); ++s) {
        for (const auto& read : trace.steps[s].reads) {
            last_read[read.value] = s;
        }
    }
    for (const std::size_t result : trace.results) {
        last_read[result] = trace.steps.size();
    }
    std::vector<double> freed_after(trace.steps.size() + 1);
    double alive = 0;
    double most = 0;
    for (std::size_t s = 0; s < trace.steps.size(); ++s) {
        for (const std::size_t value : trace.steps[s].results) {
            const auto bytes = static_cast<double>(trace.values[value].size * sizeof(double));
            alive += bytes;
            freed_after[std::max(s, last_read[value])] += bytes;
        }
        most = std::max(most, alive);
        alive -= freed_after[s];
    }
    return most;
}

RetainedHeap::RetainedHeap(double bytes) : retains_(bytes >= large) {
    if (retains_) {
        mallopt(M_MMAP_MAX, 0);
        mallopt(M_TRIM_THRESHOLD, -1);
    }
}

RetainedHeap::~RetainedHeap() {
    if (retains_) {
        // glibc's default, and the thresholds that it reaches by itself once large blocks are
        // freed.
        mallopt(M_MMAP_MAX, 65536);
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
        malloc_trim(0);
    }
}

} // namespace gradcheck::python
