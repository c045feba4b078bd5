#pragma once

#include "base/array/lineage.hpp"
#include "base/core/gpus.hpp"
#include "base/core/rounding.hpp"

#include <gradcheck/policy.hpp>

namespace gradcheck {

/// How far a correct device's number may lie from the true one.
struct Errors {
    double worst = 0;    ///< e: a bound.
    double variance = 0; ///< s: if roundings are independent.

    friend Errors operator+(Errors a, Errors b) {
        return {a.worst + b.worst, a.variance + b.variance};
    }
};

/// B = min(2e, 8 sqrt(s)), or 2e alone. A normal error passes 8 deviations once in 10^15 elements,
/// and the 2 covers what a first-order bound leaves out.
inline double budget(Errors errors, bool statistical = true) {
    const double likely = 8 * std::sqrt(errors.variance);
    return pick(likely < 2 * errors.worst, pick(statistical, likely, 2 * errors.worst),
                2 * errors.worst);
}

/// One rounding: a relative error of at most `unit`, plus `floor` for underflow.
struct Rounding {
    double unit = 0;
    double floor = 0;

    /// floor^2 underflows in fp64. Too large a variance is safe, since 2e then decides.
    [[nodiscard]] double floor_variance() const {
        return pick(floor > 0, pick(floor > 0x1p-480, floor * floor, 0x1p-960), 0);
    }

    /// An infinity or a NaN is taken as exact; a bound that is NaN is no bound.
    [[nodiscard]] Errors operator()(double value, Errors before) const {
        const double step = unit * std::abs(value);
        const double worst = before.worst + step + unit * before.worst + floor;
        const double variance = before.variance + step * step * (1.0 / 3) + floor_variance();
        return {pick(is_finite(value), pick(worst < infinity, worst, infinity), 0),
                pick(is_finite(value), pick(variance < infinity, variance, infinity), 0)};
    }
};

/// Of the terms t of a sum.
struct Moments {
    double count = 0;
    double sum = 0;       ///< S = sum t.
    double magnitude = 0; ///< A = sum |t|.
    double squares = 0;   ///< Q = sum t^2.
    double copies = 0;    ///< How many other terms round as a typical one does.
    double stray = 0;     ///< What their order adds to the mean square of the partial sums, over Q.

    /// The mean square of the partial sums.
    [[nodiscard]] double partial_square() const {
        return sum * sum * (1.0 / 3) + squares * (1 + stray);
    }
};

/// What tensor cores lose of a sum (tensor_cores.hpp), beyond what rounding would. With 2^E the
/// binade of the partial sum, each term loses 2^(E - F - 1) on average, toward its own zero, and
/// each step of L terms the rest of half an ulp, toward the sum's.
struct Truncation {
    Truncation() = default;
    Truncation(TensorCoreStep step, double least);

    double of_term = 0;   ///< Over 2^E.
    double of_sum = 0;    ///< Over 2^E, for each term.
    double last_step = 0; ///< The same for a whole step, however few terms it has.
    /// A smaller factor is aligned as if it were this large, since it is subnormal.
    double least_factor = 0;

    explicit operator bool() const { return of_term > 0; }

    /// Over a sum that grows evenly, the mean of 2^E is at most 3/8 of the total.
    static constexpr double mean_binade = 0.375;

    /// How far the terms' losses lean one way, from 0 to 1, given the sum of their signs. Signs
    /// that come in runs do not cancel until the end.
    [[nodiscard]] static double like_signs(const Moments& t, double signs) {
        const double share = std::abs(signs) / t.count + 2 * std::sqrt(t.stray / t.count);
        return pick(share < 1, share, 1);
    }

    /// The mean relative loss of such a sum, whose `like_signs` are `share`.
    [[nodiscard]] double lean(double count, double share) const {
        return mean_binade * count * (of_term * share + of_sum);
    }

    /// The mean loss of any sum: its partial sums have an rms of S / sqrt 3 if it grows evenly.
    [[nodiscard]] double loss(const Moments& t, double share) const {
        return lean(t.count, share) * std::sqrt(3 * t.partial_square());
    }

    /// Of the losses that cancel: each term's is uniform up to twice the mean.
    [[nodiscard]] double noise_variance(const Moments& t) const {
        return t.count * of_term * of_term * (4.0 / 3) * t.partial_square();
    }

    /// Equal terms may all lose twice the mean, and 8 deviations reach a tenth beyond that.
    [[nodiscard]] Errors errors(const Moments& t, double share) const {
        const double deviation = loss(t, share) * (2.2 / 8);
        return {2 * (t.count * (of_term + of_sum) + last_step) * t.magnitude,
                noise_variance(t) + deviation * deviation};
    }
};

/// Of PTX's approximate instructions: tanh's relative error, and the absolute one (2^-21.4) of log
/// on [0.5, 2] and of sin and cos on [-pi, pi].
inline constexpr double fast_tanh_error = 0x1p-11;
inline constexpr double fast_absolute_error = 3.62e-7;

/// How far the roundings of a computation average out.
enum class Independence : std::uint8_t {
    known,    ///< The data is known to be random.
    measured, ///< Each sum is measured for repeats and order; see pattern.hpp.
};

/// The value that stands for a tie's or a kink's range of right ones.
enum class Choice : std::uint8_t {
    middle,
    even,    ///< Tied maxima share equally, which is itself a right result.
    largest, ///< So that the errors cover every choice.
};

/// What a Precision lets a device do in one dtype.
struct ErrorModel {
    ErrorModel(DType tested, const Precision& precision, Independence independence,
               bool is_fused = false);

    /// What is left when nothing is rounded to storage on the way, but for partial sums.
    [[nodiscard]] ErrorModel without_storage() const;

    /// Of a value of this dtype, between two nodes of a graph. A fused kernel may keep it in the
    /// working dtype if the tier allows, but never in a narrower one than the graph says.
    [[nodiscard]] Rounding stage_to(DType value) const;

    DType dtype;
    DType accumulator_dtype;
    DType step_dtype; ///< What an elementary operation rounds to.
    bool measures_patterns;
    bool flush_inputs;
    Rounding accumulator;
    Rounding storage;
    Rounding step;
    Rounding saved;      ///< None below the saved tier.
    Rounding stage;      ///< Between the nodes of a graph.
    Rounding operand;    ///< Of a matrix product; none unless it keeps fewer bits.
    double library;      ///< A library function's relative error.
    double drift;        ///< Of a truncating accumulator: its mean relative loss for each term.
    double partial_sums; ///< How many are rounded to storage.
    bool fused;          ///< A graph runs as one kernel.
    Overflow fp8_overflow;
    Kinks kinks;
    bool fast_math;
    std::array<Truncation, 3> truncations; ///< Of a matrix product, by Origin.
    Choice choice = Choice::middle;

    [[nodiscard]] const Truncation& truncation(Origin origin) const {
        return truncations.at(static_cast<std::size_t>(origin));
    }

    /// The relative loss that a truncating accumulator's sums may all share.
    [[nodiscard]] double lean(Index count) const { return 4 * drift * static_cast<double>(count); }

    /// The accumulator's errors in any order of summation. The variance is that of the serial
    /// order, whose partial sums are the largest.
    [[nodiscard]] Errors accumulation(const Moments& t, bool repeated_terms) const {
        const double n = t.count;
        const double m = pick(n < partial_sums, n, partial_sums);
        const double u = accumulator.unit;
        const double partial_square = t.partial_square();
        const double bound = n * u * t.magnitude;
        const double truncated = n * drift * (n * drift) * (t.sum * t.sum + t.squares);
        const double split_bound = m * storage.unit * t.magnitude;
        const double split = storage.unit * storage.unit * (1.0 / 3) * (m * partial_square) *
                             (1 + pick(m > 0, m * t.copies / n, 0));
        // Equal terms are rounded alike, so their errors add up: 8 deviations must reach the bound.
        const double systematic = pick(repeated_terms, (bound + split_bound) * (1.0 / 8), 0);
        // So are, in part, terms that lie within a width w of a few ulps h of the partial sum: each
        // rounding has a mean of up to h^2 / 8w. With a mean h^2 of (2 u S)^2 / 3 and uniform
        // terms, w^2 = 12 (n Q - S^2) / n^2, a quarter of the total is `leaning` sqrt(crowding): 9
        // * 12 = 108.
        const double spread = n * t.squares - t.sum * t.sum;
        const double crowding = n * u * (n * u) * (1.0 / 108) * (t.sum * t.sum / spread);
        const double leaning = n * u * t.sum * (1.0 / 8);
        const double crowded =
            pick(repeated_terms, 0,
                 leaning * leaning * pick((spread > 0) & (crowding < 1), crowding, 1));
        return {pick(drift > 0, 2, 1) * bound + n * accumulator.floor + split_bound +
                    m * storage.floor,
                u * u * (1.0 / 3) * (n * partial_square + t.squares) * (1 + t.copies) +
                    n * accumulator.floor_variance() + truncated + split +
                    m * storage.floor_variance() + systematic * systematic + crowded};
    }

    /// The rounding of a finished sum, which only the eager tier has.
    [[nodiscard]] Rounding after_sum() const {
        return step.unit > accumulator.unit ? step : Rounding{};
    }

    /// By how much accumulating can stretch a range of right values.
    [[nodiscard]] double stretch(double count) const {
        return 1 + 2 * (count * accumulator.unit + std::min(count, partial_sums) * storage.unit);
    }
};

} // namespace gradcheck
