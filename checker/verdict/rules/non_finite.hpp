#pragma once

#include "checker/verdict/acceptable.hpp"

namespace gradcheck {

/// The elements that are a NaN or an infinity where the truth is not, or the reverse.
struct Mismatches {
    std::vector<Index> wrong;
    Index overflowed = 0; ///< Right, since they read an output that overflowed.
    Index undecided = 0;
    const char* reason = nullptr; ///< For the first that is undecided.
};

Mismatches sort_mismatches(const Acceptable& acceptable, const Tensor& got,
                           std::span<const Index> positions);

} // namespace gradcheck
