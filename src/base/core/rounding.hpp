#pragma once

#include <gradcheck/dtype.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// Branch-free, so that loops over these vectorise.

namespace gradcheck {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// `condition ? a : b` with no branch, which g++ would thread through a loop and then not
/// vectorise.
inline double pick(bool condition, double a, double b) {
    const std::uint64_t mask = -static_cast<std::uint64_t>(condition);
    return std::bit_cast<double>((std::bit_cast<std::uint64_t>(a) & mask) |
                                 (std::bit_cast<std::uint64_t>(b) & ~mask));
}

/// `b` if `a` is NaN.
inline double larger(double a, double b) { return a > b ? a : b; }

inline bool is_finite(double x) { return std::abs(x) < infinity; }

/// The largest power of two that is at most |x|; 0 for a subnormal double.
inline double binade(double x) {
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & 0x7ff0'0000'0000'0000U);
}

inline double ulp(const Format& format, double x) {
    return larger(binade(x) * (2 * format.unit_roundoff), format.smallest);
}

/// Rounds once, to nearest even, to a format narrower than fp64: adding 2^52 ulps leaves no bits
/// below one ulp.
inline double round_to_narrow(const Format& format, double x) {
    const double magnitude =
        pick(std::abs(x) > 2 * format.largest, 2 * format.largest, std::abs(x));
    const double shift = ulp(format, magnitude) * 0x1p52;
    const double rounded = (magnitude + shift) - shift;
    return std::copysign(pick(rounded > format.largest, infinity, rounded), x);
}

/// Bits to value, and the reverse for a value that the format holds exactly.
inline float from_bf16(std::uint16_t bits) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U);
}

inline std::uint16_t to_bf16(float x) {
    return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(x) >> 16U);
}

inline float from_fp16(std::uint16_t bits) {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t rebias = magnitude >= 0x7c00U ? 0x7000'0000U : 0x3800'0000U;
    const float normal = std::bit_cast<float>((magnitude << 13U) + rebias);
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F;
    return std::bit_cast<float>(
        std::bit_cast<std::uint32_t>(magnitude < 0x400U ? subnormal : normal) |
        ((bits & 0x8000U) << 16U));
}

inline std::uint16_t to_fp16(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    const std::uint32_t magnitude = bits & 0x7fff'ffffU;
    const std::uint32_t rebias = magnitude >= 0x7f80'0000U ? 0x7000'0000U : 0x3800'0000U;
    // Adding 0.5 leaves a subnormal's count of 2^-24 in the low bits.
    const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(std::abs(x) + 0.5F) & 0x7ffU;
    const std::uint32_t half = magnitude < 0x3880'0000U ? subnormal : (magnitude - rebias) >> 13U;
    return static_cast<std::uint16_t>(half | ((bits >> 16U) & 0x8000U));
}

/// e5m2 is the high byte of fp16.
inline float from_e5m2(std::uint8_t bits) {
    return from_fp16(static_cast<std::uint16_t>(bits << 8U));
}

inline std::uint8_t to_e5m2(float x) { return static_cast<std::uint8_t>(to_fp16(x) >> 8U); }

/// e4m3's exponent is biased by 7, so 2^-8 times its value has the same bits in fp16, one place
/// lower. Where fp16 would have 480 it has its NaN, which also stands for an infinity.
inline float from_e4m3(std::uint8_t bits) {
    const auto sign = static_cast<std::uint16_t>((bits & 0x80U) << 8U);
    const std::uint32_t magnitude = bits & 0x7fU;
    return from_fp16(sign | (magnitude == 0x7fU ? 0x7e00U : magnitude << 7U)) * 256;
}

inline std::uint8_t to_e4m3(float x) {
    const std::uint32_t half = to_fp16(x / 256);
    return static_cast<std::uint8_t>(((half >> 8U) & 0x80U) |
                                     std::min((half & 0x7fffU) >> 7U, 0x7fU));
}

} // namespace gradcheck
