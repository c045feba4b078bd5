#pragma once

#include <gradcheck/array.hpp>

namespace gradcheck {

/// A matrix of scores [heads, queries, keys], as one array for each band of queries.
struct Banded {
    Arrays bands;
};

/// Cuts the queries into bands, each with only the keys that it can see, so that a causal mask
/// spares most of the work above the diagonal. Other operands are [heads, queries or keys, width].
class Bands {
  public:
    /// `stacked` heads of `queries` each lie one below the other. If `causal`, query i sees keys 0
    /// to i + `lead`.
    Bands(Index stacked, Index queries, Index keys, bool causal, Index lead);

    /// From some query.
    [[nodiscard]] bool hides_all_keys() const { return lead_ < 0; }

    /// Of a whole matrix of scores, or of a column with one entry for each query.
    [[nodiscard]] Banded cut(const Array& a) const;
    [[nodiscard]] Array whole(const Banded& scores) const;
    /// The causal mask, for all heads: ones where a query sees a key. Absent if it sees them all.
    [[nodiscard]] Banded visible(const Array& like) const;

    /// a b^T; scores b; and scores^T a.
    [[nodiscard]] Banded outer(const Array& a, const Array& b) const;
    [[nodiscard]] Array times(const Banded& scores, const Array& b) const;
    [[nodiscard]] Array transposed_times(const Banded& scores, const Array& a) const;

    /// Runs `body` on blocks of the operands' rows, so that they stay in cache.
    [[nodiscard]] std::vector<Banded>
    by_queries(const std::vector<Banded>& operands,
               const std::function<Arrays(const Arrays&)>& body) const;

  private:
    struct Band {
        Index first;
        Index rows;
        Index keys;
    };

    std::vector<Band> bands_;
    Index queries_;
    Index keys_;
    bool causal_;
    Index lead_;
};

} // namespace gradcheck
