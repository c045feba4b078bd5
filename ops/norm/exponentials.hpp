#pragma once

#include <gradcheck/array.hpp>
#include <gradcheck/real.hpp>

#include <vector>

namespace gradcheck {

/// For definitions: log sum exp(x). It is -inf if every x is.
Real log_sum_exp(const std::vector<Real>& x);

/// For definitions: each x - log sum exp(x), with no digits lost to a common offset.
std::vector<Real> log_softmax(const std::vector<Real>& x);

/// For kernels: the softmax of an array along its last axis, and its relatives.
class Exponentials {
  public:
    explicit Exponentials(const Array& x);

    [[nodiscard]] Array probabilities() const;
    /// Of `x`, which is the array itself or some elements of each of its rows.
    [[nodiscard]] Array log_probabilities(const Array& x) const;
    /// For a backward pass, which may rebuild them from the logarithms as those were stored.
    [[nodiscard]] Array probabilities_from_logarithms() const;
    [[nodiscard]] Array log_sum() const;

  private:
    Array x_;
    Array shift_;
    Array powers_;
    Array total_;
};

/// The softmax's Jacobian times `a`, which is p (a - <a, p>), and the same as p a - p <a, p>.
Array softmax_product(const Array& p, const Array& a);

/// a - <a, p>.
Array centred(const Array& p, const Array& a);

/// The derivative of softmax_product(p, g) along v.
Array softmax_second_order(const Array& p, const Array& g, const Array& v);

} // namespace gradcheck
