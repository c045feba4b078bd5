#pragma once

#include "base/core/rounding.hpp"

#include <cmath>

namespace gradcheck {

/// high + low, about 106 bits (Dekker 1971). `low` is 0 where `high` is not finite.
struct DoubleDouble {
    double high = 0;
    double low = 0;

    DoubleDouble() = default;
    DoubleDouble(double value) : high(value) {}
    DoubleDouble(double leading, double trailing) : high(leading), low(trailing) {}
};

/// For |rest| <= |leading|. An overflow or a NaN in `leading` stands as it is, and so does -0,
/// which decides the sign at a pole: -0 - 0 is -0, while -0 + 0 is 0.
inline DoubleDouble normalised(double leading, double rest) {
    const double high = leading - (is_finite(rest) ? 0 - rest : 0);
    const double low = rest - (high - leading);
    return {high, is_finite(low) ? low : 0};
}

/// The rounding error of sum = a + b.
inline double sum_error(double a, double b, double sum) {
    const double b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

inline DoubleDouble operator-(DoubleDouble a) { return {-a.high, -a.low}; }

/// Exact to 2^-105 (|a| + |b|).
inline DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
    const double sum = a.high + b.high;
    return normalised(sum, sum_error(a.high, b.high, sum) + (a.low + b.low));
}

inline DoubleDouble operator-(DoubleDouble a, DoubleDouble b) { return a + -b; }

inline DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
    const double product = a.high * b.high;
    return normalised(product,
                      std::fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
}

inline DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
    const double quotient = a.high / b.high;
    const double remainder = std::fma(-quotient, b.high, a.high) + (a.low - quotient * b.low);
    return normalised(quotient, remainder / b.high);
}

inline DoubleDouble& operator+=(DoubleDouble& a, DoubleDouble b) { return a = a + b; }

// Each is accurate to 2^-75 or better; sin and cos beyond 2^20 to what long double gives.
DoubleDouble exp(DoubleDouble x);
DoubleDouble expm1(DoubleDouble x);
DoubleDouble log(DoubleDouble x);
DoubleDouble log1p(DoubleDouble x);
DoubleDouble sqrt(DoubleDouble x);
DoubleDouble sin(DoubleDouble x);
DoubleDouble cos(DoubleDouble x);
DoubleDouble tanh(DoubleDouble x);
DoubleDouble erf(DoubleDouble x);
DoubleDouble erfc(DoubleDouble x);
DoubleDouble pow(DoubleDouble base, DoubleDouble exponent);

} // namespace gradcheck
