#include "base/core/simd.hpp"

#include <gradcheck/error.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>

namespace gradcheck {
namespace {

Vectors of_this_processor() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        const bool wider = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
        return wider ? Vectors::avx512 : Vectors::avx2;
    }
#endif
    return Vectors::plain;
}

Vectors chosen() {
    const char* const setting = std::getenv("GRADCHECK_VECTORS");
    if (setting == nullptr || *setting == '\0') {
        return of_this_processor();
    }
    constexpr std::array<std::string_view, 3> names{"plain", "avx2", "avx512"};
    const auto* const found = std::ranges::find(names, setting);
    if (found == names.end()) {
        throw Error("GRADCHECK_VECTORS must be plain, avx2 or avx512, not " + std::string(setting));
    }
    const auto wanted = static_cast<Vectors>(found - names.begin());
    if (wanted > of_this_processor()) {
        throw Error("GRADCHECK_VECTORS: this processor lacks " + std::string(setting));
    }
    return wanted;
}

} // namespace

Vectors widest_vectors() {
    static const Vectors widest = chosen();
    return widest;
}

} // namespace gradcheck
