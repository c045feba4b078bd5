#pragma once

#include "base/array/blocks.hpp"

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// An op y = f(a, b), element by element, with NumPy's broadcasting.
struct Binary {
    using Formula = Array (*)(const Array& a, const Array& b);
    using Weighted = Array (*)(const Array& weight, const Array& a, const Array& b);

    std::string name;
    std::string summary;
    std::vector<Port> inputs{{"a"}, {"b"}};
    bool multilinear = false;
    bool ties = false; ///< Equal operands may share the gradient.
    /// A loss has operands of one shape, and a `reduction` of its elements.
    bool loss = false;
    /// Checks the operands, and gives the shape in which b broadcasts, if that is not its own.
    Shape (*second_shape)(const Call& call) = nullptr;
    Real (*definition)(Real a, Real b) = nullptr;
    Formula value = nullptr;
    Weighted by_a = nullptr; ///< weight * df/da.
    Weighted by_b = nullptr;
    Formula by_aa = nullptr; ///< The second derivatives; null if zero.
    Formula by_ab = nullptr;
    Formula by_bb = nullptr;
};

/// `by_a` or `by_b` where the derivative is 1.
inline Array unchanged(const Array& weight, const Array& /*a*/, const Array& /*b*/) {
    return weight;
}

/// "mean", "sum" or "none".
Attribute reduction_attribute();

/// A loss may work out its gradient in the forward pass, save it, and scale it in the backward.
/// That costs a rounding only where storage is narrower than the accumulator.
bool may_save_gradient(const Call& call);

class BinaryOp : public Op {
  public:
    explicit BinaryOp(Binary formulas);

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
    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& call,
                                                       const Tensors& inputs) const override;

  private:
    [[nodiscard]] Shape operand_shape(const Call& call, std::size_t input) const;
    [[nodiscard]] bool align(const Call& call, Arrays& operands) const;
    [[nodiscard]] Array evaluate(const Call& call, Arrays operands,
                                 const BlockFormula& formula) const;
    [[nodiscard]] Arrays evaluate_all(const Call& call, Arrays operands,
                                      const std::function<Arrays(const Arrays&)>& body) const;
    [[nodiscard]] Array reduced(const Call& call, const Array& elements) const;
    [[nodiscard]] Array spread(const Call& call, const Array& gy) const;
    [[nodiscard]] Named gradients(const Call& call, const Arrays& terms) const;

    Binary formulas_;
};

} // namespace gradcheck
