#pragma once

#include "base/core/parallel.hpp"

#include <cstdint>

// Vector code is chosen at run time, so one binary runs on any x86-64. Contraction is off, so both
// versions of a loop give the same bits.

namespace gradcheck {

enum class Vectors : std::uint8_t { plain, avx2, avx512 };

/// The widest that this processor has, or the narrower ones that GRADCHECK_VECTORS names.
Vectors widest_vectors();

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Body& body) {
    body();
}
#endif

/// Runs `body`, compiled for the widest vectors that this processor has.
template <class Body> void vectorized(const Body& body) {
#ifdef __x86_64__
    if (widest_vectors() >= Vectors::avx2) {
        run_with_avx2(body);
        return;
    }
#endif
    body();
}

/// Elements that are worth a task of their own.
inline constexpr Index parallel_grain = Index{1} << 15;

/// Calls body(i) for independent i in [0, count), in vectors and, if there are many, in parallel.
template <class Body> void each(Index count, const Body& body) {
    const auto range = [&body](Index begin, Index end) {
        vectorized([&body, begin, end] {
            const Body local = body; // Keeps the captures in registers.
#pragma omp simd
            for (Index i = begin; i < end; ++i) {
                local(i);
            }
        });
    };
    if (count <= parallel_grain) {
        range(0, count);
    } else {
        parallel_ranges(count, parallel_grain, range);
    }
}

} // namespace gradcheck
