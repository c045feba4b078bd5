#include "python/large_checks.hpp"

#include "checker/run/available_memory.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::python {

double require_memory(double bytes, std::string_view what) {
    constexpr double worth_asking = 1e8;
    if (bytes < worth_asking) {
        return HUGE_VAL;
    }
    const auto available = [] { return std::min(available_memory(), left_under_ulimit()); };
    double left = available();
    if (bytes > left && malloc_trim(0) != 0) {
        left = available();
    }
    if (bytes > left) {
        constexpr double gibibyte = 1 << 30;
        throw Error(fmt::format("{} takes about {:.3g} GiB of memory, and {:.3g} GiB is available; "
                                "use smaller shapes or a lower order",
                                what, bytes / gibibyte, left / gibibyte));
    }
    return left - bytes;
}

} // namespace gradcheck::python
