#pragma once

#include "base/array/body.hpp"
#include "checker/verdict/compare.hpp"

namespace gradcheck {

/// The rule for one element, free of branches where all is finite so that loops over it vectorise.
class Yardstick {
  public:
    Yardstick(const Expected& expected, const Precision& precision, DType dtype, const Plane& zeros)
        : v(expected.value.empty() ? elements(zeros) : expected.value.data()),
          low(expected.low.empty() ? elements(zeros) : expected.low.data()),
          e(expected.worst.empty() ? elements(zeros) : expected.worst.data()),
          s(expected.variance.empty() ? elements(zeros) : expected.variance.data()),
          k(expected.slack.empty() ? elements(zeros) : expected.slack.data()),
          format(format_of(dtype)), statistical_(expected.statistical),
          derived_(!precision.tolerance), tolerance_(precision.tolerance.value_or(Tolerance{})),
          floor_(precision.flush_to_zero ? format.smallest_normal : 0) {}

    /// B: what the arithmetic before the output's rounding may cost.
    [[nodiscard]] double allowed(Index i) const {
        const double largest = std::abs(v[i]) + pick(k[i] < infinity, k[i], 0);
        const double plain =
            tolerance_.atol + tolerance_.rtol * largest + tolerance_.ulp * ulp(format, largest);
        const double derived = budget({e[i], s[i]}, statistical_) + floor_;
        return pick(derived_, derived, plain);
    }

    /// Half the gap from `got` to its neighbour on the side of the true value.
    [[nodiscard]] double output_rounding(Index i, double got) const {
        const double inward = std::abs(got) * pick(std::abs(v[i]) < std::abs(got), 1 - 0x1p-53, 1);
        return ulp(format, inward) * pick(derived_, 0.5, 0);
    }

    [[nodiscard]] double error(Index i, double got) const { return (got - v[i]) - low[i]; }

    /// The variance of a correct device's error, the output's rounding included.
    [[nodiscard]] double variance(Index i) const {
        const double half = ulp(format, v[i]) / 2;
        return larger(s[i] + half * half * (1.0 / 3), 0x1p-960);
    }

    /// As Element::budget_used, for finite numbers.
    [[nodiscard]] double finite_use(Index i, double got) const {
        const double excess = std::abs(error(i, got)) - k[i];
        const double rounding = output_rounding(i, got);
        const double limit = allowed(i);
        const bool within = excess - rounding <= limit;
        const double share =
            pick(within, excess - rounding, excess) / pick(within, limit, limit + rounding);
        return larger(share, pick(within, 0, 1 + 0x1p-52));
    }

    /// A NaN or an infinity must match the truth; an infinity may also stand for a value that can
    /// round past the largest.
    [[nodiscard]] double use(Index i, double got) const {
        if (is_finite(got) && is_finite(v[i])) {
            return finite_use(i, got);
        }
        const double reach =
            std::copysign(1.0, got) * v[i] + k[i] + (allowed(i) < infinity ? allowed(i) : 0);
        const bool overflows =
            std::isinf(got) && reach >= format.largest + ulp(format, format.largest) / 2;
        return got == v[i] || (std::isnan(got) && std::isnan(v[i])) || overflows ? 0 : infinity;
    }

    /// Whether the true value is more than the oracle's own noise around zero.
    [[nodiscard]] bool significant(Index i) const {
        return (std::abs(v[i]) > 0x1p-25 * budget({e[i], s[i]}, statistical_)) |
               (std::abs(v[i]) > 0x1p-30);
    }

    const double* v;
    const double* low;
    const double* e;
    const double* s;
    const double* k;
    Format format;

  private:
    bool statistical_;
    bool derived_;
    Tolerance tolerance_;
    double floor_;
};

} // namespace gradcheck
