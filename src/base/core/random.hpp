#pragma once

#include <gradcheck/tensor.hpp>

#include <cstdint>
#include <span>
#include <string_view>

// Counter-based random numbers: each is a function of its stream and position alone, with the same
// bits on every platform. Saved specs and baselines rely on that, so none of this may change.

namespace gradcheck {

/// Every bit of it is well mixed, so any remainder makes even shards.
std::uint64_t stable_hash(std::string_view text);

/// Another stream, unrelated to `stream` and to that of any other `salt`.
std::uint64_t substream(std::uint64_t stream, std::uint64_t salt);
inline std::uint64_t substream(std::uint64_t stream, std::string_view salt) {
    return substream(stream, stable_hash(salt));
}

std::uint64_t random_bits(std::uint64_t stream, Index position);

/// The n-th of `samples` positions below `size`: one from each of as many equal stretches, at an
/// offset that shares no period with any data.
inline Index stratified_sample(Index n, Index samples, Index size) {
    constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15U;
    const Index first = n * size / samples;
    return first +
           static_cast<Index>((n * golden_ratio) >> 24U) % ((n + 1) * size / samples - first);
}

/// The numbers at positions `first` onward. Uniform ones lie strictly between 0 and 1; normal ones
/// have mean 0 and deviation 1.
void fill_uniform(std::uint64_t stream, Index first, std::span<double> values);
void fill_normal(std::uint64_t stream, Index first, std::span<double> values);

} // namespace gradcheck
