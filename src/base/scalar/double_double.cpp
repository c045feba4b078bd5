#include "base/scalar/double_double.hpp"

#include "base/core/simd.hpp"

#include <array>

namespace gradcheck {
namespace {

using Number = DoubleDouble;

const Number ln2{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
const Number two_over_root_pi{0x1.20dd750429b6dp+0, 0x1.1ae3a914fed80p-56};

const std::array<Number, 30> inverse_factorials = [] {
    std::array<Number, 30> table{1.0};
    for (std::size_t n = 1; n < table.size(); ++n) {
        table[n] = table[n - 1] / static_cast<double>(n);
    }
    return table;
}();

/// Evaluates with the processor's own fused multiply-add, if it has one.
template <class Formula> Number fused(const Formula& formula) {
    Number result;
    vectorized([&] { result = formula(); });
    return result;
}

Number times_power_of_two(Number x, int exponent) {
    const double high = std::ldexp(x.high, exponent);
    return {high, is_finite(high) ? std::ldexp(x.low, exponent) : 0};
}

/// For |x| < 0.4: the series at x/16, then four times e^2x - 1 = m (m + 2).
Number expm1_near_zero(Number x) {
    if (std::abs(x.high) < 0x1p-110) {
        return x;
    }
    return fused([x] {
        const Number r{x.high / 16, x.low / 16};
        Number m = inverse_factorials[13];
        for (std::size_t n = 12; n > 0; --n) {
            m = m * r + inverse_factorials[n];
        }
        m = m * r;
        for (int doubling = 0; doubling < 4; ++doubling) {
            m = m * (m + 2);
        }
        return m;
    });
}

/// sin(x + quarter_turns pi/2).
Number sine(Number x, int quarter_turns) {
    if (!(std::abs(x.high) < 0x1p20)) {
        const long double s = std::sin(static_cast<long double>(x.high));
        const long double c = std::cos(static_cast<long double>(x.high));
        const long double low = x.low;
        const long double y = quarter_turns == 0 ? s * std::cos(low) + c * std::sin(low)
                                                 : c * std::cos(low) - s * std::sin(low);
        return normalised(static_cast<double>(y), static_cast<double>(y - static_cast<double>(y)));
    }
    return fused([=] {
        constexpr std::array half_pi{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                     -0x1.f1976b7ed8fbcp-110};
        const double turns = std::nearbyint(x.high / half_pi[0]);
        Number r = x;
        for (const double part : half_pi) {
            const Number product = Number(turns) * part;
            r = (r - product.high) - product.low;
        }
        const auto quadrant = static_cast<unsigned>(static_cast<int>(turns) + quarter_turns) % 4;
        const bool odd_series = quadrant % 2 == 0;
        Number y;
        for (int n = odd_series ? 29 : 28; n >= 0; n -= 2) {
            y = inverse_factorials[n] - y * (r * r);
        }
        y = odd_series ? y * r : y;
        return quadrant < 2 ? y : -y;
    });
}

constexpr double erf_series_limit = 4;

/// erf x = 2/sqrt(pi) exp(-x^2) sum 2^n x^(2n+1) / (2n+1)!!, whose terms share one sign.
Number erf_series(Number x) {
    const Number series = fused([x] {
        const Number ratio = x * x * 2;
        Number term = x;
        Number total = x;
        for (int n = 3; std::abs(term.high) > 0x1p-106 * std::abs(total.high); n += 2) {
            term = term * (ratio / n);
            total += term;
        }
        return total;
    });
    return two_over_root_pi * exp(-(x * x)) * series;
}

/// Laplace's continued fraction, for x >= 4.
Number erfc_tail(Number x) {
    if (x.high > 28) {
        return 0;
    }
    const Number fraction = fused([x] {
        Number rest = x;
        for (int n = 70; n > 0; --n) {
            rest = x + Number(n / 2.0) / rest;
        }
        return rest;
    });
    return two_over_root_pi * exp(-(x * x)) / (fraction * 2);
}

} // namespace

Number exp(Number x) {
    if (!(std::abs(x.high) < 750)) {
        return std::exp(x.high);
    }
    const double doublings = std::nearbyint(x.high / ln2.high);
    return times_power_of_two(expm1_near_zero(x - ln2 * doublings) + 1,
                              static_cast<int>(doublings));
}

Number expm1(Number x) { return std::abs(x.high) < 0.35 ? expm1_near_zero(x) : exp(x) - 1; }

Number log(Number x) {
    if (!(x.high > 0 && x.high < infinity)) {
        return std::log(x.high);
    }
    const double doublings = std::nearbyint(std::log2(x.high));
    return log1p(times_power_of_two(x, -static_cast<int>(doublings)) - 1) + ln2 * doublings;
}

Number log1p(Number x) {
    if (x.high == 0) {
        return x;
    }
    if (!(std::abs(x.high) < 0.45)) {
        return log(x + 1);
    }
    // One step of Newton's method.
    const double guess = std::log1p(x.high);
    const Number m = expm1(Number(guess));
    return (x - m) / (m + 1) + guess;
}

Number sqrt(Number x) {
    const double root = std::sqrt(x.high);
    return normalised(root, (std::fma(-root, root, x.high) + x.low) / (2 * root));
}

Number sin(Number x) { return x.high == 0 ? x : sine(x, 0); }

Number cos(Number x) { return sine(x, 1); }

Number tanh(Number x) {
    if (x.high == 0) {
        return x;
    }
    const Number m = expm1(x * (x.high < 0 ? 2 : -2));
    return (x.high < 0 ? m : -m) / (m + 2);
}

Number erf(Number x) {
    if (std::abs(x.high) >= erf_series_limit) {
        return x.high > 0 ? 1 - erfc_tail(x) : erfc_tail(-x) - 1;
    }
    return erf_series(x);
}

Number erfc(Number x) { return x.high >= erf_series_limit ? erfc_tail(x) : 1 - erf(x); }

Number pow(Number base, Number exponent) {
    const double rough = std::pow(base.high, exponent.high);
    if (rough == 0 || exponent.high == 0 || !is_finite(rough) || !is_finite(exponent.high)) {
        return rough;
    }
    const Number magnitude = exp(exponent * log(base.high < 0 ? -base : base));
    return rough < 0 ? -magnitude : magnitude;
}

} // namespace gradcheck
