#pragma once

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// An op y = f(x), element by element.
struct Unary {
    using Formula = Array (*)(const Array& x, const Call& call);

    std::string name;
    std::string summary;
    Domain domain;
    std::vector<Attribute> attributes;
    void (*rules)(Call& call) = nullptr; ///< Checks the attributes' ranges.
    Real (*definition)(Real x, const Call& call) = nullptr;
    Formula value = nullptr; ///< f.
    Formula slope = nullptr; ///< f'.
    Formula bend = nullptr;  ///< f''; null if it is zero.
};

class UnaryOp : public Op {
  public:
    explicit UnaryOp(Unary formulas);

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

  private:
    Unary formulas_;
};

} // namespace gradcheck
