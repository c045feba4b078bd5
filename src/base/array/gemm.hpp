#pragma once

#include "base/scalar/double_double.hpp"

#include <gradcheck/tensor.hpp>

namespace gradcheck {

/// Element (i, j) is data[i stride + j], or data[j stride + i] if it is transposed.
template <class T> struct Matrix {
    T* data;
    Index stride;
    bool transposed = false;

    [[nodiscard]] T* at(Index i, Index j) const {
        return data + (transposed ? j * stride + i : i * stride + j);
    }
    [[nodiscard]] Matrix from(Index i, Index j) const { return {at(i, j), stride, transposed}; }
};

/// c += a b on one thread, for a of m by k and b of k by n. `c` is not transposed.
template <class T> struct Gemm {
    Index m;
    Index n;
    Index k;
    Matrix<const T> a;
    Matrix<const T> b;
    Matrix<T> c;
};

void multiply_add(const Gemm<float>& gemm);
void multiply_add(const Gemm<double>& gemm);
void multiply_add(const Gemm<DoubleDouble>& gemm);

// Eigen's product, compiled once for each instruction set.
namespace baseline {
template <class T> void multiply_add(const Gemm<T>& gemm);
}
namespace avx2 {
template <class T> void multiply_add(const Gemm<T>& gemm);
}
namespace avx512 {
template <class T> void multiply_add(const Gemm<T>& gemm);
}

} // namespace gradcheck
