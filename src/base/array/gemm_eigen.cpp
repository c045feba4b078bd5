// Compiled once for each GRADCHECK_ISA. Meson renames Eigen's namespace in the vector builds, so
// that the linker never mixes them.

#include "base/array/gemm.hpp"

// g++ 12 warns of the undefined registers in its own AVX-512 headers.
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>

#ifndef GRADCHECK_ISA
#define GRADCHECK_ISA baseline
#endif

namespace gradcheck::GRADCHECK_ISA {
namespace {

template <class T, int Order>
using View = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>, 0,
                        Eigen::OuterStride<>>;

template <int OrderA, int OrderB, class T> void product(const Gemm<T>& gemm) {
    Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, 0,
               Eigen::OuterStride<>>
        c(gemm.c.data, gemm.m, gemm.n, Eigen::OuterStride<>(gemm.c.stride));
    c.noalias() +=
        View<T, OrderA>(gemm.a.data, gemm.m, gemm.k, Eigen::OuterStride<>(gemm.a.stride)) *
        View<T, OrderB>(gemm.b.data, gemm.k, gemm.n, Eigen::OuterStride<>(gemm.b.stride));
}

} // namespace

template <class T> void multiply_add(const Gemm<T>& gemm) {
    using Eigen::ColMajor, Eigen::RowMajor;
    if (gemm.a.transposed) {
        gemm.b.transposed ? product<ColMajor, ColMajor>(gemm) : product<ColMajor, RowMajor>(gemm);
    } else {
        gemm.b.transposed ? product<RowMajor, ColMajor>(gemm) : product<RowMajor, RowMajor>(gemm);
    }
}

template void multiply_add(const Gemm<float>&);
template void multiply_add(const Gemm<double>&);

} // namespace gradcheck::GRADCHECK_ISA
