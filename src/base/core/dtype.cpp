#include "base/core/dtype_table.hpp"
#include "base/core/rounding.hpp"
#include "base/core/text.hpp"

#include <algorithm>

namespace gradcheck {

const DTypeInfo& info_of(DType dtype) {
    static constexpr auto by_enumerator = [] {
        std::array<const DTypeInfo*, dtype_table.size()> rows{};
        for (const DTypeInfo& row : dtype_table) {
            rows.at(static_cast<std::size_t>(row.dtype)) = &row;
        }
        return rows;
    }();
    return *by_enumerator.at(static_cast<std::size_t>(dtype));
}

std::string_view name(DType dtype) { return info_of(dtype).names[0]; }

std::string_view name(Overflow overflow) {
    return std::array{"either", "nan", "saturate"}.at(static_cast<std::size_t>(overflow));
}

std::optional<DType> parse_dtype(std::string_view text) {
    const std::string word = lower_case(text);
    for (const DTypeInfo& row : dtype_table) {
        if (!word.empty() && std::ranges::count(row.names, word) > 0) {
            return row.dtype;
        }
    }
    return std::nullopt;
}

std::size_t byte_size(DType dtype) { return info_of(dtype).bytes; }

const Format& format_of(DType floating) { return info_of(floating).format.value(); }

double round_to(DType dtype, double value) {
    if (dtype == DType::fp64) {
        return value;
    }
    if (!is_floating(dtype)) {
        return dtype == DType::boolean ? static_cast<double>(value != 0) : std::trunc(value);
    }
    const Format& format = format_of(dtype);
    const double rounded = round_to_narrow(format, value);
    return std::isinf(rounded) && !format.has_infinity ? not_a_number : rounded;
}

double ulp(DType floating, double value) { return ulp(format_of(floating), value); }

} // namespace gradcheck
