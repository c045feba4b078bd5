#pragma once

#include <gradcheck/array.hpp>

namespace gradcheck {

/// The kernels of a normalisation: each row of an array [rows, channels, positions] is centred,
/// unless it is an RMS norm, and divided by its deviation.
class Standardised {
  public:
    /// With `kept`, the statistics come from an earlier pass, and so may have been rounded.
    Standardised(const Array& x, double eps, bool centres, bool kept);

    [[nodiscard]] const Array& value() const { return value_; }

    /// value * weight + bias; either may be absent.
    [[nodiscard]] Array affine(const Array& weight, const Array& bias) const;

    /// The Jacobian, which is symmetric, times `a`: r (a - mean(a) - value mean(a value)).
    [[nodiscard]] Array jacobian_times(const Array& a) const;

    /// The derivative of jacobian_times(g) along v, given tangent = jacobian_times(v).
    [[nodiscard]] Array second_order(const Array& g, const Array& v, const Array& tangent) const;

    /// The sum of a * value over `axes`.
    [[nodiscard]] Array correlation(const Array& a, const Shape& axes) const;

  private:
    [[nodiscard]] Array projection(const Array& a) const;

    Array x_;
    Array mean_; ///< Absent for an RMS norm.
    Array rstd_;
    Array value_;
    double count_;
};

} // namespace gradcheck
