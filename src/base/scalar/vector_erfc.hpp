#pragma once

#include "base/scalar/vector_exp.hpp"

#include <array>

namespace gradcheck {

/// erfc(x) within 7 ulps of a double, free of calls and branches as vector_exp is. For a = |x|,
/// (1 + 2a) exp(a^2) erfc(a) is smooth in q = (a - 4) / (a + 4) (Shepherd and Laframboise, 1981).
[[gnu::always_inline]] inline double vector_erfc(double x) {
    // Its Chebyshev fit for a up to 28, where erfc has underflowed. The highest power is first.
    constexpr std::array coefficients{
        -8.906208663934622e-09, -9.456271524915692e-09,  1.0181247475149971e-07,
        5.883230632914435e-08,  -8.187662562915786e-07,  3.0994402010831546e-07,
        5.706827475068264e-06,  -1.1232086023404734e-05, -2.4398609353512906e-05,
        0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371,
        0.005031969952329153,   -0.016197733895959854,   0.03716751554242076,
        -0.06633036582729279,   0.09373283499798463,     -0.10103906603558063,
        0.06809705425470212,    0.015379652102606133,    -0.13962111684056255,
        1.2329951186255526};
    const double a = pick(std::abs(x) > 28, 28, std::abs(x));
    const double q = (a - 4) / (a + 4);
    double fit = 0;
#pragma GCC unroll 22
    for (const double coefficient : coefficients) {
        fit = std::fma(fit, q, coefficient);
    }
    // The second factor makes up for the rounding of a^2.
    const double scaled = fit / (1 + 2 * a);
    const double tail = vector_exp(-(a * a)) * std::fma(scaled, -std::fma(a, a, -(a * a)), scaled);
    return pick(x < 0, 2 - tail, tail);
}

} // namespace gradcheck
