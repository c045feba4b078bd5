#pragma once

#include "base/core/rounding.hpp"

#include <array>
#include <numbers>

namespace gradcheck {

/// exp(x) within an ulp of T, free of calls and branches so that loops over it vectorise.
/// With x = k log 2 + r and |r| <= log(2) / 2, it is 2^k times Taylor's series in r.
template <class T> [[gnu::always_inline]] inline T vector_exp(T argument) {
    constexpr int degree = sizeof(T) == sizeof(float) ? 7 : 13;
    constexpr auto coefficients = [] {
        std::array<double, degree + 1> inverse_factorials{1};
        for (int n = 1; n <= degree; ++n) {
            inverse_factorials[n] = inverse_factorials[n - 1] / n;
        }
        return inverse_factorials;
    }();
    // Adding this leaves an integer in the low bits, biased as an exponent is.
    constexpr double shift = 0x1.8p52 + 1023;
    const auto power_of_two = [](double shifted) {
        return std::bit_cast<double>(std::bit_cast<std::uint64_t>(shifted) << 52U);
    };
    const double wide = argument;
    const double x = pick(wide < -746, 0, pick(wide > 710, 710, wide));
    const double k = (x * std::numbers::log2e + shift) - shift;
    const double r = std::fma(k, -0x1.abc9e3b39803fp-56, std::fma(k, -std::numbers::ln2, x));
    // Even and odd terms apart, for two short chains of dependent operations.
    double even = coefficients[degree - 1];
    double odd = coefficients[degree];
#pragma GCC unroll 8
    for (int n = degree - 3; n >= 2; n -= 2) {
        even = std::fma(even, r * r, coefficients[n]);
        odd = std::fma(odd, r * r, coefficients[n + 1]);
    }
    const double series = 1 + std::fma(std::fma(odd, r, even), r * r, r);
    // In two steps, since 2^k alone may overflow or be subnormal.
    const double half = k * 0.5 + shift;
    const double y = series * power_of_two(half) * power_of_two(k - (half - shift) + shift);
    return static_cast<T>(pick(wide < -746, 0, y));
}

} // namespace gradcheck
