#pragma once

#include "base/array/lineage.hpp"

#include <gradcheck/array.hpp>
#include <gradcheck/call.hpp>

#include <algorithm>

namespace gradcheck {

using BlockFormula = std::function<Array(const Call&, const Arrays&)>;

/// As `by_rows`, for one result. If that is large and the arithmetic defers, its rows are computed
/// whenever they are read, so `formula` must capture by value.
Array by_rows_when_read(const Call& call, const Arrays& operands, const BlockFormula& formula);

/// Whether `by_rows_when_read` would leave it until then.
bool would_defer(const Arrays& operands);

/// The elements of a part that is read at once, in whole units. Its planes fit a core's cache.
inline Index part_size(Index unit) { return std::max<Index>((Index{1} << 16U) / unit, 1) * unit; }

/// Of an array that has the rows of one part, and then those of the other.
inline Lineage stacked(const Lineage& above, const Lineage& below) {
    Lineage both = above.beside(below);
    both.fewest_sums = above.fewest_sums + below.fewest_sums;
    return both;
}

} // namespace gradcheck
