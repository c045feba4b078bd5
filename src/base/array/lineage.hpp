#pragma once

#include <gradcheck/tensor.hpp>

#include <algorithm>

namespace gradcheck {

/// The narrowest format that a value has had since its last sum. Tensor cores may take a product in
/// the wider of its two factors'.
enum class Origin : std::uint8_t { wide, half, fp8 };

constexpr Origin origin_of(DType dtype) {
    return is_fp8(dtype)                                  ? Origin::fp8
           : dtype == DType::fp16 || dtype == DType::bf16 ? Origin::half
                                                          : Origin::wide;
}

/// What an array's history says about its errors as a whole.
struct Lineage {
    /// Elements may be copies of each other, so their roundings are not independent.
    bool repeats = false;
    /// A relative error that many elements may have in common, from an operand that they share.
    double common_error = 0;
    /// Of the sums behind it: the most terms in one, and the fewest that one reduction yields.
    Index longest_sum = 0;
    Index fewest_sums = 0;
    /// A sum behind it may have been rounded to storage; and such sums were then summed.
    bool has_stored_sum = false;
    bool adds_stored_sums = false;
    /// An inexact value behind it passed between two nodes of a graph; and one with a range did.
    bool staged = false;
    bool staged_slack = false;
    double copies = 0; ///< In the products behind it: the most terms that round as one does.
    /// In those on tensor cores: the largest Truncation::like_signs.
    double like_signs = 0;
    Origin origin = Origin::wide;

    /// Of an array that is made from both.
    [[nodiscard]] Lineage with(const Lineage& other) const {
        const bool both_sum = fewest_sums > 0 && other.fewest_sums > 0;
        return {repeats && other.repeats,
                std::max(common_error, other.common_error),
                std::max(longest_sum, other.longest_sum),
                both_sum ? std::min(fewest_sums, other.fewest_sums)
                         : fewest_sums + other.fewest_sums,
                has_stored_sum || other.has_stored_sum,
                adds_stored_sums || other.adds_stored_sums,
                staged || other.staged,
                staged_slack || other.staged_slack,
                std::max(copies, other.copies),
                std::max(like_signs, other.like_signs),
                std::max(origin, other.origin)};
    }

    /// Of an array that has whole rows or parts from each.
    [[nodiscard]] Lineage beside(const Lineage& other) const {
        Lineage joined = with(other);
        joined.repeats = repeats || other.repeats;
        return joined;
    }

    [[nodiscard]] Lineage summed(Index terms, Index sums) const {
        if (terms <= 1) {
            return *this;
        }
        Lineage total = beside({false, 0, terms, sums, false, has_stored_sum});
        total.origin = Origin::wide;
        return total;
    }
};

} // namespace gradcheck
