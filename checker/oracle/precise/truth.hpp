#pragma once

#include "base/array/lineage.hpp"
#include "checker/verdict/compare.hpp"

#include <gradcheck/array.hpp>

namespace gradcheck {

/// One tensor as the precise oracle has it.
struct Truth {
    Slot slot;
    Expected expected;
    Lineage lineage;
    Array storage; ///< Owns what `expected` points to. Absent if the tensor is zero.
};

} // namespace gradcheck
