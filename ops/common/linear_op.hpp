#pragma once

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// An op that is linear in all its floating inputs together. It has no second derivative, and its
/// Jacobian is the op itself.
class LinearOp : public Op {
  public:
    using Op::Op;

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in,
                                              const Arrays& /*gy*/, const Named& v) const override {
        Arrays directions = in.arrays();
        for (std::size_t i = 0; i < call.inputs.size(); ++i) {
            if (is_floating(call.inputs[i].dtype)) {
                directions[i] = v[i] ? v[i] : zeros(in[i], in[i].shape());
            }
        }
        return {Named(call), linear_part(call, {call, std::move(directions)})};
    }

  protected:
    /// The forward pass without any constant that it adds.
    [[nodiscard]] virtual Arrays linear_part(const Call& call, const Named& in) const {
        return forward(call, in);
    }
};

/// A linear op that is defined by each element of `y` in turn: a piece is its coordinates.
class GatheringOp : public LinearOp {
  public:
    using LinearOp::LinearOp;

    [[nodiscard]] Shape pieces(const Call& call) const override { return call.outputs[0].shape; }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, ravel(piece, call.outputs[0].shape), element(call, piece, terms));
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return unravel(position, call.outputs[0].shape);
    }

  protected:
    virtual Real element(const Call& call, Shape at, Terms& terms) const = 0;
};

} // namespace gradcheck
