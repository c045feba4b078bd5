#pragma once

#include <gradcheck/array.hpp>
#include <gradcheck/real.hpp>

namespace gradcheck {

/// For definitions: 1 / (1 + e^-x) and log(1 + e^x).
inline Real sigmoid(Real x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
inline Real softplus(Real x) { return x < 0 ? log1p(exp(x)) : x + log1p(exp(-x)); }

/// For kernels: s = 1 / (1 + e^-x) and its derivatives, accurate in both tails. Their budgets also
/// admit the customary forms in terms of a saved s, which lose the right tail.
class Logistic {
  public:
    explicit Logistic(const Array& x);

    [[nodiscard]] const Array& value() const { return value_; }
    [[nodiscard]] Array complement() const; ///< 1 - s.
    [[nodiscard]] Array slope() const;      ///< s (1 - s).
    [[nodiscard]] Array skew() const;       ///< 1 - 2s, so that s'' = slope * skew.
    [[nodiscard]] Array softplus() const;   ///< log(1 + e^x).

    /// s again, which the derivative of a softplus may also form as e^(x - softplus x).
    [[nodiscard]] Array softplus_slope() const;
    [[nodiscard]] Array softplus_bend() const;

    /// x s and its derivatives.
    [[nodiscard]] Array silu() const;
    [[nodiscard]] Array silu_slope() const;
    [[nodiscard]] Array silu_bend() const;

  private:
    Array x_;
    Array negative_;
    Array tail_;  ///< e^-|x|.
    Array major_; ///< The larger of s and 1 - s.
    Array minor_;
    Array value_;
};

/// 1 - tanh(x)^2, likewise.
Array tanh_slope(const Array& x);

} // namespace gradcheck
