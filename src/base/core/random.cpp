#include "base/core/random.hpp"

#include "base/core/simd.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace gradcheck {
namespace {

/// Keeps the numbers that name streams apart from those that fill tensors.
enum class Use : std::uint8_t { data, naming };

/// Philox-4x32 with 7 rounds passes BigCrush (Salmon et al., "Parallel random numbers", 2011).
/// These are the bits of their library, Random123, which conda-forge does not package.
[[gnu::always_inline]] inline std::array<std::uint64_t, 2> philox(std::uint64_t key,
                                                                  std::uint64_t counter, Use use) {
    const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
    const auto high = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32U); };
    std::uint32_t a = low(counter);
    std::uint32_t b = high(counter);
    auto c = static_cast<std::uint32_t>(use);
    std::uint32_t d = 0;
#pragma GCC unroll 7
    for (std::uint32_t round = 0; round < 7; ++round) {
        const std::uint64_t first = std::uint64_t{0xd251'1f53U} * a;
        const std::uint64_t second = std::uint64_t{0xcd9e'8d57U} * c;
        a = high(second) ^ b ^ (low(key) + (round * 0x9e37'79b9U));
        b = low(second);
        c = high(first) ^ d ^ (high(key) + (round * 0xbb67'ae85U));
        d = low(first);
    }
    return {(std::uint64_t{a} << 32U) | b, (std::uint64_t{c} << 32U) | d};
}

constexpr std::uint64_t bits_of_one = 0x3ff0'0000'0000'0000U;

/// An odd multiple of 2^-53, so never 0, 1/2 or 1.
double unit_interval(std::uint64_t bits) {
    return std::bit_cast<double>(bits_of_one | (bits >> 12U)) - (1 - 0x1p-53);
}

// Libraries differ in the last bit of log and sin, so these use the basic operations alone.

/// With x = 2^e m and m in [1/sqrt 2, sqrt 2): log x = e log 2 + 2 atanh((m - 1) / (m + 1)).
double portable_log(double x) {
    constexpr auto bits_of_low_end = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
    const std::uint64_t shifted = std::bit_cast<std::uint64_t>(x) + bits_of_one - bits_of_low_end;
    const double exponent =
        std::bit_cast<double>(std::bit_cast<std::uint64_t>(0x1p52) | (shifted >> 52U)) -
        (0x1p52 + 1023);
    const auto m = std::bit_cast<double>((shifted & 0xf'ffff'ffff'ffffU) + bits_of_low_end);
    const double s = (m - 1) / (m + 1);
    double series = 0;
#pragma GCC unroll 8
    for (int k = 15; k > 0; k -= 2) {
        series = (series * (s * s)) + (1.0 / k);
    }
    return (exponent * std::numbers::ln2) + (2 * s * series);
}

/// Taylor's series, for |x| <= pi/2.
double portable_sin(double x) {
    double series = 1;
#pragma GCC unroll 8
    for (int k = 17; k > 1; k -= 2) {
        series = 1 - (series * (x * x) * (1.0 / (k * (k - 1))));
    }
    return x * series;
}

/// Numbers that are made at a time, to stay in cache.
constexpr Index block = 512;

} // namespace

std::uint64_t stable_hash(std::string_view text) {
    // FNV-1a, whose low bits are weak until they are mixed.
    std::uint64_t hash = 0xcbf2'9ce4'8422'2325U;
    for (const char letter : text) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100'0000'01b3U;
    }
    return substream(hash, text.size());
}

std::uint64_t substream(std::uint64_t stream, std::uint64_t salt) {
    return philox(stream, salt, Use::naming)[0];
}

std::uint64_t random_bits(std::uint64_t stream, Index position) {
    const auto at = static_cast<std::uint64_t>(position);
    return philox(stream, at / 2, Use::data)[at % 2];
}

void fill_uniform(std::uint64_t stream, Index first, std::span<double> values) {
    std::array<double, block + 2> pairs;
    for (Index done = 0; done < std::ssize(values); done += block) {
        const Index count = std::min(block, std::ssize(values) - done);
        const Index start = first + done;
        each((count / 2) + 1, [stream, start, to = pairs.data()](Index i) {
            const auto bits = philox(stream, (start / 2) + i, Use::data);
            to[2 * i] = unit_interval(bits[0]);
            to[(2 * i) + 1] = unit_interval(bits[1]);
        });
        std::copy_n(pairs.begin() + (start % 2), count, values.begin() + done);
    }
}

void fill_normal(std::uint64_t stream, Index first, std::span<double> values) {
    // Box and Muller. The sine of an angle in (-pi/2, pi/2) has the law of that of any angle.
    std::array<double, 2 * block> pairs;
    for (Index done = 0; done < std::ssize(values); done += block) {
        const Index count = std::min(block, std::ssize(values) - done);
        fill_uniform(stream, 2 * (first + done), std::span(pairs).first(2 * count));
        each(count, [from = pairs.data(), to = values.data() + done](Index i) {
            to[i] = std::sqrt(-2 * portable_log(from[2 * i])) *
                    portable_sin(std::numbers::pi * (from[(2 * i) + 1] - 0.5));
        });
    }
}

} // namespace gradcheck
