#pragma once

#include "ops/reduce/reduction.hpp"

namespace gradcheck {

/// y = f(lane). The kernels see a block of lanes as the rows of a matrix.
class LaneReduction : public Op {
  public:
    using Op::Op;

    void resolve(Call& call) const override;
    [[nodiscard]] Shape pieces(const Call& call) const override;
    void define(const Call& call, const Shape& piece, Terms& terms) const override;
    [[nodiscard]] Shape readers(const Call& call, Place input) const override;
    [[nodiscard]] Shape writers(const Call& call, std::size_t output,
                                Index position) const override;
    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override;
    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override;
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override;

  protected:
    static std::vector<Index> positions(const Call& call, Index lane);

    static std::vector<Real> read_all(const std::vector<Index>& positions, Terms& terms);

    virtual Real definition(const Call& call, const std::vector<Index>& positions,
                            Terms& terms) const = 0;
    [[nodiscard]] virtual Array value(const Call& call, const Array& x) const = 0;
    [[nodiscard]] virtual Array gradient(const Call& call, const Array& x) const = 0;
    [[nodiscard]] virtual Array hessian_times(const Call& call, const Array& x,
                                              const Array& v) const = 0;
    [[nodiscard]] virtual Array along(const Call& call, const Array& x, const Array& v) const;
};

} // namespace gradcheck
