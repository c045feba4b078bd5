#pragma once

#include "ops/common/linear_op.hpp"
#include "ops/reduce/reduction.hpp"

#include <algorithm>

namespace gradcheck {

/// A linear reduction, defined term by term.
class Summation : public LinearOp {
  public:
    using LinearOp::LinearOp;

    void resolve(Call& call) const override { resolve_reduction(call); }

    /// A lane and one of its terms. An empty lane still has a piece, since its mean is 0/0.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        const Lanes lanes = reduced_lanes(call);
        return {lanes.count(), std::max<Index>(lanes.length(), 1)};
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Lanes lanes = reduced_lanes(call);
        return {lanes.lane_of(input.position), lanes.step_of(input.position)};
    }

    [[nodiscard]] Shape writers(const Call& /*call*/, std::size_t /*output*/,
                                Index position) const override {
        return {position};
    }

  protected:
    /// For definitions: the element of x that a piece stands for, or 0 in an empty lane.
    static Real term(const Call& call, const Shape& piece, Terms& terms) {
        const Lanes lanes = reduced_lanes(call);
        return lanes.length() > 0 ? terms.read(0, lanes.position(piece[0], piece[1])) : 0;
    }
};

} // namespace gradcheck
