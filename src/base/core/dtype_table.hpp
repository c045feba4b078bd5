#pragma once

#include <gradcheck/dtype.hpp>

#include <limits>

namespace gradcheck {

/// All that is known of a dtype.
struct DTypeInfo {
    DType dtype;
    std::array<std::string_view, 5> names; ///< Its own, and then others that are accepted.
    std::size_t bytes;
    std::optional<Format> format; ///< Of a floating one.
};

inline constexpr std::array<DTypeInfo, 9> dtype_table{{
    {DType::fp64,
     {"fp64", "float64", "f64", "double"},
     8,
     Format{53, 0x1p-53, 0x1p-1022, 0x1p-1074, std::numeric_limits<double>::max()}},
    {DType::fp32,
     {"fp32", "float32", "f32", "float", "single"},
     4,
     Format{24, 0x1p-24, 0x1p-126, 0x1p-149, std::numeric_limits<float>::max()}},
    {DType::fp16,
     {"fp16", "float16", "f16", "half"},
     2,
     Format{11, 0x1p-11, 0x1p-14, 0x1p-24, 65504}},
    {DType::bf16,
     {"bf16", "bfloat16", "bfloat"},
     2,
     Format{8, 0x1p-8, 0x1p-126, 0x1p-133, 0x1.fep127}},
    {DType::e4m3, {"e4m3", "float8_e4m3fn"}, 1, Format{4, 0x1p-4, 0x1p-6, 0x1p-9, 448, false}},
    {DType::e5m2, {"e5m2", "float8_e5m2"}, 1, Format{3, 0x1p-3, 0x1p-14, 0x1p-16, 57344}},
    {DType::int32, {"int32", "i32"}, 4},
    {DType::int64, {"int64", "i64", "long"}, 8},
    {DType::boolean, {"bool", "boolean"}, 1},
}};

const DTypeInfo& info_of(DType dtype);

/// Whether a case can run in it.
constexpr bool is_working(DType dtype) { return is_floating(dtype) && !is_fp8(dtype); }

/// Whether floating `a` has more significant bits than `b`.
inline bool is_wider(DType a, DType b) { return format_of(a).bits > format_of(b).bits; }

/// Whether it spans as many binades as fp32, so that subnormals do not matter.
inline bool has_wide_range(DType floating) {
    return format_of(floating).smallest_normal <= format_of(DType::fp32).smallest_normal;
}

} // namespace gradcheck
