#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gradcheck {

enum class DType : std::uint8_t { fp64, fp32, fp16, bf16, int32, int64, boolean };

inline constexpr std::array floating_dtypes{DType::fp64, DType::fp32, DType::fp16, DType::bf16};

constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16; }

/// "fp64", ..., "int32", "int64", "bool".
std::string_view name(DType dtype);

/// Takes the usual aliases too ("float32", "f32", "half", "bfloat16"), in any letter case.
std::optional<DType> parse_dtype(std::string_view text);

std::size_t byte_size(DType dtype);

/// The constants of a floating-point format.
struct Format {
    int bits;             ///< Of the significand, the hidden one included.
    double unit_roundoff; ///< 2^-bits.
    double smallest_normal;
    double smallest; ///< The smallest subnormal.
    double largest;
};

const Format& format_of(DType floating);

/// The nearest value of the dtype, ties to even, in one rounding. Integers round toward zero.
double round_to(DType dtype, double value);

/// The gap between the dtype's values in the binade of `value`.
double ulp(DType floating, double value);

} // namespace gradcheck
