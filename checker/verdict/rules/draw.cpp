#include "base/core/rounding.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// -log of the chance that a test of the distribution fails a correct device: one in 10^9, from
/// two sides.
constexpr double surprise = 21.4;

/// By the inequality of Dvoretzky, Kiefer and Wolfowitz, with `resolution` for the rounding.
std::string uniform_fault(std::vector<double> values, const Draw& draw, double resolution) {
    const auto n = static_cast<double>(values.size());
    const double blur = resolution / (draw.high - draw.low);
    if (values.size() < 2 || !(blur < 0.25)) {
        return {};
    }
    std::sort(values.begin(), values.end());
    const double spread = (values.back() - values.front()) / (draw.high - draw.low) + 2 * blur;
    if (std::log(n) + (n - 1) * std::log(spread) < -surprise) {
        return fmt::format("the {} draws all lie from {:.6g} to {:.6g}, but should be uniform from "
                           "{:.6g} to {:.6g}",
                           values.size(), values.front(), values.back(), draw.low, draw.high);
    }
    for (std::size_t rank = 0; rank < values.size(); ++rank) {
        const double expected = (values[rank] - draw.low) / (draw.high - draw.low);
        const double found = (static_cast<double>(rank) + 0.5) / n;
        if (std::abs(found - expected) > std::sqrt(surprise / (2 * n)) + 0.5 / n + blur) {
            return fmt::format("the draws are not uniform from {:.6g} to {:.6g}: {:.1f}% lie below "
                               "{:.6g}, instead of {:.1f}%",
                               draw.low, draw.high, 100 * found, values[rank], 100 * expected);
        }
    }
    return {};
}

/// By Chernoff's bound. A device may compare with a uniform number of the dtype's precision.
std::string bernoulli_fault(const std::vector<double>& values, const Draw& draw,
                            double resolution) {
    const auto n = static_cast<double>(values.size());
    const double found = static_cast<double>(std::count(values.begin(), values.end(), 1.0)) / n;
    const double blur = draw.chance > 0 && draw.chance < 1 ? resolution : 0;
    const double chance = std::clamp(found, draw.chance - blur, draw.chance + blur);
    const auto term = [](double p, double q) { return p > 0 ? p * std::log(p / q) : 0; };
    if (n * (term(found, chance) + term(1 - found, 1 - chance)) > surprise) {
        return fmt::format("{:.2f}% of {} elements are kept, instead of {:.2f}%", 100 * found,
                           values.size(), 100 * draw.chance);
    }
    return {};
}

std::string fault_of(const Drawn& drawn) {
    const Drawn::Sample& sample = drawn.sample;
    const Operand& output = drawn.output;
    const Draw& draw = *output.draw;
    const Format& format = format_of(output.dtype);
    const bool uniform = draw.law == Draw::Law::uniform;
    // The bounds may round outward, and a ratio carries the roundings of the draw and of y.
    const auto margin = [&](double bound) {
        return drawn.from_ratio ? 2 * ulp(format, draw.high) : ulp(format, bound);
    };
    for (std::size_t i = 0; i < sample.values.size(); ++i) {
        const double value = sample.values[i];
        if (uniform
                ? !(value > draw.low - margin(draw.low) && value < draw.high + margin(draw.high))
                : value != 0 && value != 1) {
            return fmt::format("the draw at {} is {:.9g}, but should be {}",
                               to_string(unravel(sample.positions[i], output.shape)), value,
                               uniform ? fmt::format("from {:.9g} to {:.9g}", draw.low, draw.high)
                                       : "0 or 1");
        }
    }
    // Even an fp64 kernel may draw with the 24 bits of an fp32 generator.
    const double resolution = std::max(margin(draw.high), 0x1p-23 * (draw.high - draw.low));
    return uniform ? uniform_fault(sample.values, draw, resolution)
                   : bernoulli_fault(sample.values, draw, resolution / 2);
}

} // namespace

Record draw_rule(std::span<const Drawn> draws) {
    Record found;
    for (const Drawn& drawn : draws) {
        if (const std::string fault = fault_of(drawn); !fault.empty()) {
            found.push_back({Evidence::Kind::fault, drawn.tensor, fault, Rule::draw});
        }
    }
    return found;
}

} // namespace gradcheck
