#pragma once

#include <gradcheck/tensor.hpp>

#include <span>

namespace gradcheck::shadowing {

inline std::span<const double> numbers_of(const Tensor& tensor) {
    return {reinterpret_cast<const double*>(tensor.data()),
            static_cast<std::size_t>(tensor.size())};
}

/// How far right kernels lie from the truth of one tensor.
struct Spread {
    std::vector<double> variance;
    double relative = 0;     ///< The variance of a typical element, over its square.
    double common_error = 0; ///< The rms of the relative error that all elements share.
};

/// From shadows whose errors are `scale` times a kernel's. All are contiguous and in fp64. No
/// variance is below (`least` v)^2, nor below a floor that its neighbours set.
Spread spread_of(const Tensor& truth, std::span<const Tensor> shadows, double scale, double least);

/// Raises those mean squares of a few errors that are small by luck.
void steady_mean_squares(std::vector<double>& squares);

} // namespace gradcheck::shadowing
