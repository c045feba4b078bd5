#pragma once

#include "base/array/body.hpp"
#include "checker/verdict/acceptable.hpp"

namespace gradcheck {

/// The rule for one element, free of branches where all is finite so that loops over it vectorise.
class ElementBounds {
  public:
    /// `zeros` stands in for the planes that the bounds lack.
    ElementBounds(const Acceptable& acceptable, const Plane& zeros)
        : ElementBounds(acceptable, *acceptable.bounds, zeros) {}

    /// For a part of the tensor.
    ElementBounds(const Acceptable& acceptable, const Bounds& bounds, const Plane& zeros)
        : v(or_else(bounds.value, zeros)), low(or_else(bounds.low, zeros)),
          e(or_else(bounds.worst, zeros)), s(or_else(bounds.variance, zeros)),
          k(or_else(bounds.slack, zeros)), format(format_of(acceptable.slot.dtype)),
          statistical_(bounds.statistical), has_errors_(!bounds.worst.empty()),
          exact_kinks_(bounds.exact_kinks), derived_(!acceptable.precision.tolerance),
          tolerance_(acceptable.precision.tolerance.value_or(Tolerance{})),
          floor_(acceptable.precision.flush_to_zero && !acceptable.keeps_subnormals
                     ? format.smallest_normal
                     : 0),
          overflow_(is_fp8(acceptable.slot.dtype) ? acceptable.precision.fp8_overflow
                                                  : Overflow::nan),
          ceiling_(overflow_ == Overflow::nan ? infinity : format.largest) {}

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

    [[nodiscard]] double rounded(double x) const {
        return pick(format.unit_roundoff > 0x1p-53, round_to_narrow(format, x), x);
    }

    /// None if `got` is the largest value, and may stand for those beyond it.
    [[nodiscard]] double error(Index i, double got) const {
        const bool saturated = (got == std::copysign(ceiling_, v[i])) & (std::abs(v[i]) > ceiling_);
        return pick(saturated, 0, (got - v[i]) - low[i]);
    }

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

    /// A NaN or an infinity must match the truth. An infinity may also stand for a value that can
    /// round past the largest, and so may a NaN in a format that has no infinity.
    [[nodiscard]] double use(Index i, double got) const {
        if (is_finite(got) && is_finite(v[i])) {
            return finite_use(i, got);
        }
        const double sign = std::copysign(1.0, std::isnan(got) ? v[i] : got);
        const double reach = sign * v[i] + (k[i] + allowed(i) < infinity ? k[i] + allowed(i) : 0);
        // A tie goes to the even neighbour, which is the largest value itself only in e4m3.
        const double edge = format.largest + ulp(format, format.largest) / 2;
        const bool overflows = (format.has_infinity ? std::isinf(got) : std::isnan(got)) &&
                               overflow_ != Overflow::saturate &&
                               (format.has_infinity ? reach >= edge : reach > edge);
        const bool saturates = is_finite(got) && error(i, got) == 0;
        return got == v[i] || (std::isnan(got) && std::isnan(v[i])) || overflows || saturates
                   ? 0
                   : infinity;
    }

    /// The most that an error can be without failing, wherever the result lies.
    [[nodiscard]] double hidden(Index i) const { return allowed(i) + k[i] + ulp(format, v[i]); }

    /// The part of the radius that stands for ignorance, and not for the op's own freedom.
    [[nodiscard]] double doubtful_radius(Index i) const {
        const double radius = allowed(i) + pick(exact_kinks_ & (k[i] < infinity), 0, k[i]);
        return pick(std::abs(v[i]) <= format.largest, radius, 0);
    }

    /// Not a zero, nor the oracle's own noise around one; nor an overflow, nor a value that a kink
    /// leaves open. Nor one that underflows: to nothing, or to a few last bits that are all held
    /// exactly.
    [[nodiscard]] bool shows_relative_error(Index i) const {
        const double size = std::abs(v[i]);
        const double least_bits = pick(2 * allowed(i) < format.smallest, 8, 0.5);
        return ((size > 0x1p-25 * budget({e[i], s[i]}, statistical_)) | (size > 0x1p-30)) &
               (size <= format.largest) & (size > larger(floor_, least_bits * format.smallest)) &
               !(exact_kinks_ & (64 * k[i] > size));
    }

    /// Whether they are statistical, and not all zero.
    [[nodiscard]] bool has_deviations() const { return statistical_ && has_errors_; }

    const double* v;
    const double* low;
    const double* e;
    const double* s;
    const double* k;
    Format format;

  private:
    static const double* or_else(std::span<const double> plane, const Plane& zeros) {
        return plane.empty() ? elements(zeros) : plane.data();
    }

    bool statistical_;
    bool has_errors_;
    bool exact_kinks_;
    bool derived_;
    Tolerance tolerance_;
    double floor_;
    Overflow overflow_;
    double ceiling_;
};

} // namespace gradcheck
