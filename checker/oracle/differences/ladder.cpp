#include "checker/oracle/differences/ladder.hpp"

#include "base/core/rounding.hpp"

#include <algorithm>

namespace gradcheck::fd {

double Noise::rounding(double size) const {
    return (rounding_deviation * ulp(format, size)) + (2 * inner * std::max(size, typical));
}

// Cancellation may cost half the digits, but hardly more in a function that is of any use.
double Noise::share() const { return std::max(8 * roundoff(), std::sqrt(roundoff()) / 4); }

// Hidden terms and underflow each get a few roundings of either side of a second difference.
double Noise::ceiling(double size) const {
    return (share() * std::max(size, typical)) + (16 * roundoff() * hidden) + (4 * format.smallest);
}

Ladder::Ladder(std::span<const double> centre, const Noise& noise, int patience)
    : centre_(centre), noise_(noise), patience_(patience), moved_(centre.size()) {}

void Ladder::descend(double step, Side above, Side below) {
    ++steps_;
    for (std::size_t i = 0; i < centre_.size(); ++i) {
        if ((above.results[i] != centre_[i] || below.results[i] != centre_[i]) && !moved_[i] &&
            is_finite(centre_[i])) {
            moved_[i] = true;
            tracks_.push_back({.position = static_cast<Index>(i)});
        }
    }
    for (Track& track : tracks_) {
        if (track.settled && track.fits >= patience_) {
            continue;
        }
        const double centre = centre_[track.position];
        const double up = (above.results[track.position] - centre) * above.stretch;
        const double down = (below.results[track.position] - centre) * below.stretch;
        track.odd = {track.odd[1], track.odd[2], (up - down) / 2};
        track.even = {track.even[1], track.even[2], (up + down) / 2};
        if (steps_ >= 3) {
            fit(track, step);
        }
    }
}

double Ladder::error_of(const Fit& fit, double noise) {
    return std::max({fit.misfit / 2, fit.rounding, noise / 2}) / fit.step;
}

// With steps 4h, 2h and h, the odd parts are a h + b h^3 + c h^5 and the even parts are
// k h + d h^2 + e h^4. Richardson's extrapolation gives the derivative a. What is left of c is
// truncation or rounding, and k is zero unless a kink lies within the steps.
void Ladder::fit(Track& track, double step) const {
    const auto& [odd, even] = std::pair(track.odd, track.even);
    const double rise = (odd[0] - (40 * odd[1]) + (256 * odd[2])) / 180;
    const double bend = std::abs(odd[0] - (10 * odd[1]) + (16 * odd[2])) / 8;
    const double kink = (even[0] - (20 * even[1]) + (64 * even[2])) / 28;
    if (!is_finite(rise + bend + kink)) {
        track.best = track.last = {};
        track.fits = 0;
        track.settled = false;
        return;
    }
    const double centre = std::abs(centre_[track.position]);
    const double size = centre + std::abs(odd[2]) + std::abs(even[2]);
    const double residual = std::max(bend, std::abs(kink));
    const bool first = track.fits++ == 0;

    // Truncation shrinks 32-fold with the step and a kink 2-fold, but rounding stays. So 0.6
    // lies just above what any feature of the function can leave.
    if (!first && residual > 0.6 * track.last_residual && residual <= noise_.ceiling(centre)) {
        track.noise = std::max(track.noise, residual);
    }
    Fit next{.value = rise / step, .step = step, .rounding = noise_.rounding(size)};
    const double floor = std::max(next.rounding, track.noise / 2);
    track.settled = residual <= 4 * floor;
    // A kink may have left the steps, or only sunk below the rounding.
    const double fading = std::min(track.fading_kink / 2, std::abs(kink) + (4 * floor));
    track.fading_kink =
        std::max(fading, !track.settled && 2 * std::abs(kink) > bend ? residual : 0);
    next.kinked = track.fading_kink > 2 * floor;
    if (track.settled) {
        next.misfit = std::max({bend, std::abs(kink) - (2 * floor), fading});
    } else if (const double drift = std::abs(kink - (track.last_kink / 2));
               !first && std::max(bend, drift) <= std::max(4 * floor, std::abs(kink) / 64)) {
        next.misfit = std::max(bend, drift);
        next.slack = std::abs(kink) / step;
    } else {
        // One residual can be small by chance.
        next.misfit = std::max(residual, first ? 0 : track.last_residual / 4);
    }

    // Whatever spoils a small step lies within the larger ones too, and where two estimates
    // contradict each other, the smaller step is right.
    Fit& best = track.best;
    best.misfit = std::max(best.misfit, next.misfit);
    best.slack = std::max(best.slack, next.slack);
    const auto width = [&](const Fit& fit) {
        return (error_factor * error_of(fit, track.noise)) + fit.slack;
    };
    if (first || width(next) < width(best) ||
        std::abs(next.value - best.value) > width(next) + width(best)) {
        best = next;
    }
    track.last = next;
    track.last_residual = residual;
    track.last_kink = kink;
}

bool Ladder::settled() const {
    return steps_ >= 2 + patience_ &&
           std::all_of(tracks_.begin(), tracks_.end(), [&](const Track& track) {
               return track.settled && track.fits >= patience_;
           });
}

std::vector<Slope> Ladder::slopes() const {
    std::vector<Slope> slopes;
    slopes.reserve(tracks_.size());
    for (const Track& track : tracks_) {
        // If the smallest step still saw a feature, the larger ones cannot be trusted.
        const bool understood = track.settled || track.last.slack > 0;
        const Fit& fit = understood ? track.best : track.last;
        const bool resolved =
            fit.step > 0 && (understood || track.last_residual <=
                                               noise_.ceiling(std::abs(centre_[track.position])));
        const double error = resolved ? error_of(fit, track.noise) : infinity;
        const bool blurred = fit.kinked && 16 * error > std::abs(fit.value);
        slopes.push_back({track.position, fit.value, error, error - (fit.rounding / fit.step),
                          fit.slack, !resolved || fit.slack > 0 || blurred});
    }
    return slopes;
}

} // namespace gradcheck::fd
