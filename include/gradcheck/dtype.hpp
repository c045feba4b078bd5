#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gradcheck {

/// e4m3 and e5m2 are the OCP formats of 8 bits. e4m3 has no infinity.
enum class DType : std::uint8_t { fp64, fp32, fp16, bf16, int32, int64, boolean, e4m3, e5m2 };

/// Those that a case can run in. fp8 is only ever the dtype of a tensor.
inline constexpr std::array floating_dtypes{DType::fp64, DType::fp32, DType::fp16, DType::bf16};

constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }
constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16 || is_fp8(dtype); }

/// What a number becomes that is too large for an fp8 tensor.
enum class Overflow : std::uint8_t {
    either,
    nan,      ///< NaN in e4m3, and an infinity in e5m2.
    saturate, ///< The largest value, with the number's sign.
};

std::string_view name(Overflow overflow);

/// "fp64", ..., "int32", "int64", "bool", "e4m3", "e5m2".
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
    bool has_infinity = true;
};

const Format& format_of(DType floating);

/// The nearest value of the dtype, ties to even, in one rounding. Integers round toward zero. What
/// overflows is infinite, or NaN in a format that has no infinity.
double round_to(DType dtype, double value);

/// The gap between the dtype's values in the binade of `value`.
double ulp(DType floating, double value);

} // namespace gradcheck
