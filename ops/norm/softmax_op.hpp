#pragma once

#include "ops/common/lanewise_op.hpp"

namespace gradcheck {

/// The softmax along an axis, or a function of it. The kernels see a block of lanes as the rows of
/// a matrix.
class SoftmaxOp : public LanewiseOp<Op> {
  public:
    SoftmaxOp(const char* name, const char* summary);

    void define(const Call& call, const Shape& piece, Terms& terms) const override;
    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override;
    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override;
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override;

  protected:
    /// An element of y, from the logarithm of its probability.
    [[nodiscard]] virtual Real definition(Real log_p) const = 0;

    [[nodiscard]] virtual Array value(const Array& x) const = 0;
    [[nodiscard]] virtual Array gradient(const Array& x, const Array& g) const = 0;
    /// The derivatives of <v, gradient(x, g)> in x and in g.
    [[nodiscard]] virtual Arrays second_order(const Array& x, const Array& g,
                                              const Array& v) const = 0;
};

} // namespace gradcheck
