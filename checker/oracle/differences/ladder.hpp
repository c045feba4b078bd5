#pragma once

#include <gradcheck/tensor.hpp>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace gradcheck::fd {

/// A value may lie this many estimated errors from a finite difference.
inline constexpr double error_factor = 4;

/// Of a rounding, in ulps: that of a uniform error, 1 / sqrt(12), rounded up.
inline constexpr double rounding_deviation = 0.3;

/// What is known of a function's rounding before it is probed.
struct Noise {
    Format format;      ///< Of its results.
    double inner = 0;   ///< The unit roundoff of the arithmetic behind them.
    double typical = 0; ///< The size of a result. A small one may be a difference of such terms.
    double hidden = 0;  ///< The size of terms that may have cancelled from every result.

    /// About one deviation of the rounding error in a result of this size.
    [[nodiscard]] double rounding(double size) const;
    [[nodiscard]] double roundoff() const { return std::max(format.unit_roundoff, inner); }
    /// The largest share of a result that rounding is taken to explain.
    [[nodiscard]] double share() const;
    /// A misfit up to this may be rounding; a larger one is a feature of the function.
    [[nodiscard]] double ceiling(double size) const;
};

/// The derivative of one result along the probed line.
struct Slope {
    Index position = 0;
    double value = 0;
    double error = 0;     ///< Infinite at a jump, a pole or the edge of the domain.
    double guessed = 0;   ///< The part of it that rests on a few residuals, and may be too small.
    double slack = 0;     ///< On a kink, half the gap between the one-sided derivatives.
    bool on_kink = false; ///< Or too near one to tell.
};

/// Differentiates every result of a function from probes at +-h, +-h/2, +-h/4, and so on. Each
/// result takes the step that suits it, so one element near a kink or a pole costs the others
/// nothing.
class Ladder {
  public:
    /// A result that is not finite at `centre` is ignored. Each of the others is followed for at
    /// least `patience` estimates, which shows rounding that three steps can hide by chance.
    Ladder(std::span<const double> centre, const Noise& noise, int patience);

    /// One side of a probe. `stretch` is the step over the distance that was really moved.
    struct Side {
        std::span<const double> results;
        double stretch = 1;
    };

    /// Each step must be half the one before.
    void descend(double step, Side above, Side below);

    /// No smaller step would improve any estimate.
    [[nodiscard]] bool settled() const;

    /// Of the results that moved.
    [[nodiscard]] std::vector<Slope> slopes() const;

  private:
    /// An estimate from three steps, of which `step` is the smallest.
    struct Fit {
        double value = 0;
        double step = 0; ///< 0 if there is no estimate.
        double misfit = 0;
        double rounding = 0;
        double slack = 0;
        bool kinked = false;
    };

    struct Track {
        Index position = 0;
        /// (f(h) - f(-h)) / 2 and (f(h) + f(-h)) / 2 - f(0), from the largest step.
        std::array<double, 3> odd{};
        std::array<double, 3> even{};
        Fit best;
        Fit last;
        double last_residual = 0;
        double last_kink = 0;
        double fading_kink = 0; ///< What may be left of a kink that a larger step showed.
        double noise = 0;       ///< Measured.
        int fits = 0;
        bool settled = false;
    };

    void fit(Track& track, double step) const;
    static double error_of(const Fit& fit, double noise);

    std::span<const double> centre_;
    Noise noise_;
    int patience_;
    int steps_ = 0;
    std::vector<bool> moved_;
    std::vector<Track> tracks_;
};

} // namespace gradcheck::fd
