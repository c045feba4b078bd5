#pragma once

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// y = F(a, b) + bias, for a bilinear F of the op's first two inputs and an optional `bias`.
class ProductOp : public Op {
  public:
    explicit ProductOp(OpInfo info);

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override;
    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override;
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override;

  protected:
    /// F, and its adjoints in a and in b. Their operands are present.
    [[nodiscard]] virtual Array product(const Call& call, const Array& a, const Array& b) const = 0;
    [[nodiscard]] virtual Array first_adjoint(const Call& call, const Array& gy,
                                              const Array& b) const = 0;
    [[nodiscard]] virtual Array second_adjoint(const Call& call, const Array& gy,
                                               const Array& a) const = 0;

    /// The most products in one element of F.
    [[nodiscard]] virtual Index terms(const Call& call) const = 0;

    /// The shape in which `bias` broadcasts to y.
    [[nodiscard]] virtual Shape bias_shape(const Call& call) const { return call.shape("bias"); }

  private:
    [[nodiscard]] Array plus_bias(const Call& call, const Array& y, const Array& bias) const;
    [[nodiscard]] Arrays adjoints(const Call& call, const Named& factors, const Array& gy) const;
};

} // namespace gradcheck
