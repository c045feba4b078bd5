#pragma once

#include "base/array/body.hpp"

#include <gradcheck/tensor.hpp>

#include <span>

namespace gradcheck::shadowing {

inline std::span<const double> numbers_of(const Tensor& tensor) {
    return {reinterpret_cast<const double*>(tensor.data()),
            static_cast<std::size_t>(tensor.size())};
}

/// Sums over shadows of one tensor, so that the shadows need not be kept. It is cheap to copy.
class Scatter {
  public:
    /// Both are contiguous and in fp64.
    void add(const Tensor& truth, const Tensor& shadow);

    [[nodiscard]] int count() const { return count_; }
    /// Of each element's errors.
    [[nodiscard]] const double* squares() const { return elements(squares_); }
    /// Of the relative errors that all elements of a shadow share.
    [[nodiscard]] double common_squares() const { return common_squares_; }

  private:
    int count_ = 0;
    Plane squares_;
    double common_squares_ = 0;
};

/// How far right kernels lie from the truth of one tensor.
struct Spread {
    Plane variance;
    double relative = 0;     ///< The variance of a large element, over its square.
    double common_error = 0; ///< The rms of the relative error that all elements share.
};

/// From shadows whose errors are `scale` times a kernel's. No variance is below (`least` v)^2, nor
/// below a floor that its neighbours set.
Spread spread_of(const Tensor& truth, const Scatter& scatter, double scale, double least);

/// Raises those mean squares of a few errors that are small by luck.
void steady_mean_squares(std::vector<double>& squares);

} // namespace gradcheck::shadowing
