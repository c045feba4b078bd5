#pragma once

#include <gradcheck/tensor.hpp>

// How large an attribute may be.

namespace gradcheck {

/// Of a number with no bound of its own, as in `number_within`: the last power of ten that a double
/// holds, so that only an infinity or a NaN is refused in practice.
inline constexpr double largest_number = 1e308;

/// Of a stride, a padding or the like: far above real use, and far from overflow.
inline constexpr Index largest_step = Index{1} << 24;

} // namespace gradcheck
