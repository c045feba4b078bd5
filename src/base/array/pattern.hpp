#pragma once

#include "base/array/body.hpp"

#include <functional>
#include <span>

// The variance of a sum's error assumes terms that round independently and come in no order. Data
// that was not drawn at random is measured for how far it departs from that.

namespace gradcheck {

/// Of the n terms of a sum, with total S and sum of squares Q.
struct Pattern {
    double copies = 0; ///< How many other terms round as a typical one does.
    double trend = 0;  ///< The mean square of the partial sums, over Q.
    double stray = 0;  ///< What that has beyond (S^2 / 3 + Q) / Q, as sorted terms do.
};

/// Up to this many roundings, 8 deviations cover the worst case: 8 sqrt(n / 3) >= n up to 21, and
/// partial sums that grow from zero halve that worst case.
inline constexpr Index longest_plain_sum = 31;

/// The chance that two of the terms are equal in size and not zero.
double chance_of_equal(std::span<const double> terms);

/// `unit` is the accumulator's unit roundoff.
Pattern pattern_of(std::span<const double> terms, double unit);

/// Calls visit(lane, its elements), in parallel, for each lane along the axis of `around`.
void for_each_lane(const Around& around, const double* values,
                   const std::function<void(Index, std::span<const double>)>& visit);

/// Of sums of `terms` products a b. Each operand's lanes along its axis are the factors of one sum.
/// Where the axis is not known, the worst of all counts.
struct Factors {
    const Body& body;
    std::optional<Index> axis;
};
Pattern pattern_of_products(const Factors& a, const Factors& b, Index terms, double unit);

} // namespace gradcheck
