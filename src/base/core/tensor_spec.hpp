#pragma once

#include <gradcheck/case.hpp>

#include <cmath>

namespace gradcheck {

/// Whether it holds integers or flags.
inline bool is_discrete(const TensorSpec& tensor) {
    return tensor.dtype && !is_floating(*tensor.dtype);
}

/// Whether rounding to the dtype would make a finite value infinite, or any number NaN.
inline bool overflows(DType floating, double value) {
    const Format& format = format_of(floating);
    return std::isinf(value)
               ? !format.has_infinity
               : std::abs(value) > format.largest && !std::isfinite(round_to(floating, value));
}

} // namespace gradcheck
