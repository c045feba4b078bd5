#pragma once

#include <compare>
#include <cstdint>

namespace gradcheck {

/// The number in which an op's definition is written. The oracle evaluates it to 50 digits and
/// differentiates it mechanically. It is a handle, valid only while one piece is being defined.
class Real {
  public:
    Real(double constant = 0) : rounded_(constant) {}

    /// The same calculation in fp64, which is exact for an input.
    [[nodiscard]] double rounded() const { return rounded_; }

    static Real pi();

  private:
    friend class Tape;
    static constexpr std::uint32_t constant = UINT32_MAX;

    double rounded_;
    std::uint32_t node_ = constant;
};

Real operator+(Real a, Real b);
Real operator-(Real a, Real b);
Real operator*(Real a, Real b);
Real operator/(Real a, Real b);
Real operator-(Real a);
inline Real& operator+=(Real& a, Real b) { return a = a + b; }
inline Real& operator*=(Real& a, Real b) { return a = a * b; }
std::partial_ordering operator<=>(Real a, Real b);
inline bool operator==(Real a, Real b) { return std::is_eq(a <=> b); }

Real exp(Real x);
Real expm1(Real x);
Real log(Real x);
Real log1p(Real x);
Real sqrt(Real x);
Real sin(Real x);
Real cos(Real x);
Real tanh(Real x);
Real erf(Real x);
Real pow(Real base, Real exponent);

} // namespace gradcheck
