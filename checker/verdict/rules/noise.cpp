// Errors that each element's budget admits, but that are all too large, as a 16-bit accumulator's
// are.

#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

namespace gradcheck {

Record noise_rule(const Acceptable& acceptable, const Accuracy& accuracy) {
    if (!acceptable.noise_limit || acceptable.precision.tolerance) {
        return {};
    }
    // The rms of n normal numbers has a deviation of 1 / sqrt(2 n).
    const double chance = 8 / std::sqrt(static_cast<double>(accuracy.compared - accuracy.on_kink));
    if (!(accuracy.rms_sigma > least_noise_limit + chance)) {
        return {};
    }
    const double limit = acceptable.noise_limit() + chance;
    if (!(accuracy.rms_sigma > limit)) {
        return {};
    }
    return {
        {Evidence::Kind::fault, acceptable.slot.name,
         fmt::format("each element is within budget, but the errors are {:.2g} times those of a "
                     "right kernel in the rms, where chance explains {:.2g}",
                     accuracy.rms_sigma, limit),
         Rule::noise}};
}

} // namespace gradcheck
