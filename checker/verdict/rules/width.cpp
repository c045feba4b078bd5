// Beside a 16-bit working dtype, the budget of an fp32 result may be wider than one rounding to 16
// bits. That it had one shows in its digits all the same.

#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

bool fits(DType dtype, double value) {
    return !is_finite(value) || round_to(dtype, value) == value;
}

bool is_narrow_in_a_shadow(const Shadows& shadows, std::size_t tensor, DType narrow) {
    for (int n = 0; n < shadows.aligned; ++n) {
        if (has_only_digits_of(narrow, shadows.run(n)[tensor].bounds->value)) {
            return true;
        }
    }
    return false;
}

/// One fp16 number in 8 is also one of bf16, and a subnormal one more often.
bool shows_bf16_in_fp16(const Acceptable& tensor, const Tensor& got) {
    std::vector<double> values = got.values();
    std::erase_if(
        values, [](double x) { return !(std::abs(x) >= format_of(DType::fp16).smallest_normal); });
    std::ranges::sort(values);
    return tensor.may_be_narrow && std::ranges::unique(values).begin() - values.begin() >= 12;
}

} // namespace

bool has_only_digits_of(DType narrow, std::span<const double> values) {
    return std::ranges::all_of(values, [narrow](double value) {
        const double stored = round_to(DType::fp32, value);
        return fits(DType::bf16, stored) || fits(narrow, stored);
    });
}

std::optional<DType> narrow_dtype_of(const Tensor& got) {
    for (const DType narrow : {DType::bf16, DType::fp16}) {
        if (!is_floating(got.dtype()) || !is_wider(got.dtype(), narrow)) {
            break;
        }
        Index fitting = 0;
        while (fitting < got.size() && fits(narrow, got.at(fitting))) {
            ++fitting;
        }
        if (fitting == got.size()) {
            return narrow;
        }
    }
    return std::nullopt;
}

Record width_rule(const Expectation& expected, const Frame& got) {
    // With no shadows nothing may be stored on the way, and the element rule sees it all.
    if (!expected.shadows || expected.shadows->aligned == 0) {
        return {};
    }
    Record found;
    for (std::size_t t = 0; t < expected.tensors.size(); ++t) {
        const Acceptable& tensor = expected.tensors[t];
        const Tensor& values = got[tensor.slot];
        const bool applies = values && tensor.has_bounds() && !tensor.precision.tolerance &&
                             (tensor.may_be_narrow || tensor.precision.tier < Tier::eager);
        const auto narrow = applies ? narrow_dtype_of(values) : std::nullopt;
        // A few sums of bf16 numbers may fit fp16 by chance.
        if (!narrow || (values.size() < 8 && is_wider(*narrow, expected.working)) ||
            (values.dtype() == DType::fp16 && !shows_bf16_in_fp16(tensor, values))) {
            continue;
        }
        // Only where the result is not simply right to fp32 does it show anything.
        Evidence coarse = element_rule(expected.shadows->remainder()[t], values).front();
        if (coarse.kind == Evidence::Kind::fault &&
            !(tensor.may_be_narrow ? tensor.may_be_narrow(*narrow)
                                   : is_narrow_in_a_shadow(*expected.shadows, t, *narrow))) {
            found.push_back({.kind = Evidence::Kind::fault,
                             .tensor = tensor.slot.name,
                             .message = fmt::format("it is {}, but holds only the digits of {}",
                                                    name(tensor.slot.dtype), name(*narrow)),
                             .rule = Rule::width,
                             .ranking = std::move(coarse.ranking)});
        }
    }
    return found;
}

} // namespace gradcheck
