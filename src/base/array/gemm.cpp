#include "base/array/gemm.hpp"

#include "base/core/simd.hpp"

#include <algorithm>
#include <array>

namespace gradcheck {
namespace {

template <class T> void dispatch(const Gemm<T>& gemm) {
#ifdef __x86_64__
    if (widest_vectors() == Vectors::avx512) {
        avx512::multiply_add(gemm);
        return;
    }
    if (widest_vectors() == Vectors::avx2) {
        avx2::multiply_add(gemm);
        return;
    }
#endif
    baseline::multiply_add(gemm);
}

constexpr Index panel_width = 16;
constexpr Index panel_depth = 128;

using PanelRow = std::array<double, panel_width>;

/// A part of b, its leading and trailing digits apart, padded with zeros.
struct Panel {
    std::array<PanelRow, panel_depth> high;
    std::array<PanelRow, panel_depth> low;
};

/// The compensated dot product of Ogita, Rump and Oishi (2005), for one row of c.
void add_row(Matrix<const DoubleDouble> a, const Panel& b, Index depth, DoubleDouble* c,
             Index width) {
    PanelRow sum{};
    PanelRow rest{};
    for (Index p = 0; p < depth; ++p) {
        const DoubleDouble x = *a.at(0, p);
#pragma omp simd
        for (Index j = 0; j < panel_width; ++j) {
            const double product = x.high * b.high[p][j];
            const double lost =
                std::fma(x.low, b.high[p][j],
                         std::fma(x.high, b.low[p][j], std::fma(x.high, b.high[p][j], -product)));
            const double next = sum[j] + product;
            rest[j] += sum_error(sum[j], product, next) + lost;
            sum[j] = next;
        }
    }
    for (Index j = 0; j < width; ++j) {
        c[j] += DoubleDouble(sum[j]) + (is_finite(rest[j]) ? rest[j] : 0);
    }
}

} // namespace

void multiply_add(const Gemm<float>& gemm) { dispatch(gemm); }

void multiply_add(const Gemm<double>& gemm) { dispatch(gemm); }

void multiply_add(const Gemm<DoubleDouble>& gemm) {
    vectorized([&] {
        Panel panel;
        for (Index first = 0; first < gemm.k; first += panel_depth) {
            const Index depth = std::min(panel_depth, gemm.k - first);
            for (Index column = 0; column < gemm.n; column += panel_width) {
                const Index width = std::min(panel_width, gemm.n - column);
                for (Index p = 0; p < depth; ++p) {
                    for (Index j = 0; j < panel_width; ++j) {
                        const DoubleDouble x =
                            j < width ? *gemm.b.at(first + p, column + j) : DoubleDouble();
                        panel.high[p][j] = x.high;
                        panel.low[p][j] = x.low;
                    }
                }
                for (Index i = 0; i < gemm.m; ++i) {
                    add_row(gemm.a.from(i, first), panel, depth, gemm.c.at(i, column), width);
                }
            }
        }
    });
}

} // namespace gradcheck
