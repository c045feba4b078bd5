#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// Where a tensor's elements lie in an aligned block. Everything counts elements.
struct Layout {
    Shape strides;
    Index offset = 0;
    Index extent = 0; ///< From the first element to just past the last.
};

Layout lay_out(const Shape& shape, const Memory& memory);

/// The call with every operand contiguous.
Call without_strides(Call call);

} // namespace gradcheck
