#pragma once

#include "base/array/lineage.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace gradcheck {

/// Each element's centre and radius. An empty span is all zeros.
struct Bounds {
    std::span<const double> value;
    std::span<const double> low;      ///< The value's digits beyond fp64.
    std::span<const double> worst;    ///< The worst-case error e. Infinite: it cannot be judged.
    std::span<const double> variance; ///< The error's variance s.
    std::span<const double> slack;    ///< On a kink: half the range of right values.
    bool statistical = false;         ///< The budget is min(2e, 8 sqrt(s)); otherwise 2e.
    /// The slack is the op's own freedom on a kink, so it does not count as a weak check.
    bool exact_kinks = false;
    Lineage lineage;
    std::shared_ptr<const void> owner; ///< Of what the spans point to.
};

inline double entry(std::span<const double> plane, Index i) { return plane.empty() ? 0 : plane[i]; }

/// The bounds of a tensor. A large one's may be computed anew for each part that is asked for,
/// until someone asks for them all. Copies share that state, and belong to one thread.
class TensorBounds {
  public:
    using Find = std::function<Bounds(Index first, Index count)>;
    using Visit = std::function<void(Index part, Index first, Index count, const Bounds&)>;

    TensorBounds() = default;
    TensorBounds(Bounds held) : held_(std::move(held)) {}
    /// `row` elements are computed together.
    TensorBounds(Find find, Index size, Index row);

    /// Finds all of them, and keeps them.
    void hold() const;
    /// All of them, which are then held.
    const Bounds& operator*() const;
    const Bounds* operator->() const { return &**this; }

    /// With element `first` at position 0.
    [[nodiscard]] Bounds part(Index first, Index count) const;

    /// The parts that `scan` visits, of a tensor with rows of `width`.
    [[nodiscard]] Index parts(Index size, Index width) const;
    /// Visits them in parallel. Each has whole rows.
    void scan(Index size, Index width, const Visit& visit) const;

    /// Free after a scan.
    [[nodiscard]] const Lineage& lineage() const;

  private:
    struct Later {
        Find find;
        Index size;
        Index row;
        std::optional<Bounds> whole;
        std::optional<Lineage> lineage;
    };

    [[nodiscard]] Index elements_of_part(Index width) const;

    Bounds held_;
    std::shared_ptr<Later> later_;
};

} // namespace gradcheck
