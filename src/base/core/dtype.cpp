#include "base/core/rounding.hpp"
#include "base/core/text.hpp"

#include <gradcheck/dtype.hpp>

#include <map>

namespace gradcheck {

std::string_view name(DType dtype) {
    constexpr std::array names{"fp64", "fp32", "fp16", "bf16", "int32", "int64", "bool"};
    return names.at(static_cast<std::size_t>(dtype));
}

std::optional<DType> parse_dtype(std::string_view text) {
    using enum DType;
    static const std::map<std::string_view, DType> names{
        {"fp64", fp64},   {"float64", fp64}, {"f64", fp64},       {"double", fp64},
        {"fp32", fp32},   {"float32", fp32}, {"f32", fp32},       {"float", fp32},
        {"single", fp32}, {"fp16", fp16},    {"float16", fp16},   {"f16", fp16},
        {"half", fp16},   {"bf16", bf16},    {"bfloat16", bf16},  {"bfloat", bf16},
        {"int32", int32}, {"i32", int32},    {"int64", int64},    {"i64", int64},
        {"long", int64},  {"bool", boolean}, {"boolean", boolean}};
    const auto found = names.find(lower_case(text));
    return found == names.end() ? std::nullopt : std::optional(found->second);
}

std::size_t byte_size(DType dtype) {
    constexpr std::array<std::size_t, 7> sizes{8, 4, 2, 2, 4, 8, 1};
    return sizes.at(static_cast<std::size_t>(dtype));
}

const Format& format_of(DType floating) {
    static constexpr std::array formats{
        Format{53, 0x1p-53, 0x1p-1022, 0x1p-1074, std::numeric_limits<double>::max()},
        Format{24, 0x1p-24, 0x1p-126, 0x1p-149, std::numeric_limits<float>::max()},
        Format{11, 0x1p-11, 0x1p-14, 0x1p-24, 65504},
        Format{8, 0x1p-8, 0x1p-126, 0x1p-133, 0x1.fep127}};
    return formats.at(static_cast<std::size_t>(floating));
}

double round_to(DType dtype, double value) {
    if (dtype == DType::fp64) {
        return value;
    }
    if (dtype == DType::boolean) {
        return value != 0 ? 1 : 0;
    }
    return is_floating(dtype) ? round_to_narrow(format_of(dtype), value) : std::trunc(value);
}

double ulp(DType floating, double value) { return ulp(format_of(floating), value); }

} // namespace gradcheck
