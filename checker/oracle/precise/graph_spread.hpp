#pragma once

#include "base/array/body.hpp"

namespace gradcheck {

/// Tracked variances take a node's operands as independent, which is too little where a value is
/// read twice and too much at depth. So shadows run the whole graph with each node's own errors as
/// noise, and their spread corrects the variance of each stage: each result of a node.
class GraphSpread {
  public:
    /// `model` says how values are stored between nodes.
    explicit GraphSpread(const ErrorModel& model) : model_(model) {}

    /// First, each stage in turn, as its node gives it on true and exact operands.
    void add_stage(const Array& own, DType dtype, bool converts);

    /// Then, for each shadow from 0 on, each stage in turn: its value in plain numbers, with the
    /// node's noise, as it is stored.
    [[nodiscard]] Array in_shadow(const Array& a, int shadow, std::size_t stage);
    /// A fused kernel may round a value for one reader and not for another, or compute it again.
    [[nodiscard]] Array as_read(const Array& a, DType dtype, int shadow, std::size_t read) const;

    /// And each stage of a shadow that rounds on the dtype's own grid, if anything is stored. Only
    /// there does adding one bias to many stored values round them all alike.
    void add_aligned(const Array& a, std::size_t stage);

    /// Last, once for each stage: its tracked value, with the variance that the shadows bear out.
    [[nodiscard]] Array corrected(const Array& a, std::size_t stage);

  private:
    struct Stage {
        Index size = 0;
        Plane value;
        Plane low;
        Plane deviation;      ///< Of the node's own errors. Null if it has none.
        Index shared_run = 1; ///< So many consecutive elements may share an offset.
        Rounding storing;
        double ceiling = infinity; ///< Where storing saturates.
        Plane squares;             ///< The sum of the shadows' squared errors.
        int shadows = 0;
        Plane aligned; ///< The squared errors of that one shadow.
    };

    Stage& stage_of(const Array& a, std::size_t stage);

    ErrorModel model_;
    std::vector<Stage> stages_;
};

/// `a` with e = min(e, 4 sqrt(s)), which leaves its budget as it is. Deviations add up at worst as
/// bounds do, so the next node's 2e still holds 8 of them, and e does not explode with depth.
Array with_likely_bound(const Array& a);

} // namespace gradcheck
