#include "checker/data/draws.hpp"

#include "base/core/draw.hpp"
#include "base/core/rounding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// -log of the chance that a test of the distribution fails a correct device: one in 10^9.
constexpr double surprise = 21.4;

/// The elements at which the draw is random and known.
struct Sample {
    std::vector<double> values;
    std::vector<Index> positions;
};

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

std::string fault_of(const Sample& sample, const Operand& output, bool from_ratio) {
    const Draw& draw = *output.draw;
    const Format& format = format_of(output.dtype);
    const bool uniform = draw.law == Draw::Law::uniform;
    // The bounds may round outward, and a ratio carries the roundings of the draw and of y.
    const auto margin = [&](double bound) {
        return from_ratio ? 2 * ulp(format, draw.high) : ulp(format, bound);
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

/// `x` is absent inside a graph, where only a draw of 1 shows that the law did not apply.
Drawn from_output(const Operand& output, const Tensor& got, const Tensor& x) {
    Drawn drawn{got.to(DType::fp64), {}, output.draw->law == Draw::Law::uniform, {}, output.name};
    const std::vector<double> values = got.values();
    const std::vector<double> inputs = x ? x.values() : std::vector<double>();
    Sample sample;
    for (Index i = 0; i < std::ssize(values); ++i) {
        const bool surely = x && inputs[i] < 0;
        const bool maybe = (!x || !(inputs[i] > 0)) && values[i] != 1;
        if (!output.draw->negative_only || surely || maybe) {
            sample.values.push_back(values[i]);
            sample.positions.push_back(i);
        }
    }
    drawn.fault = fault_of(sample, output, false);
    return drawn;
}

Drawn from_ratio(const Operand& output, const Tensor& y, const Tensor& x) {
    const Draw& draw = *output.draw;
    const Format& format = format_of(output.dtype);
    const bool uniform = draw.law == Draw::Law::uniform;
    const double underflow = output.dtype == DType::fp16 ? format.smallest : format.smallest_normal;
    const std::vector<double> inputs = x.values();
    std::vector<double> values = y.values();
    std::vector<double> slack(values.size());
    Sample sample;
    for (Index i = 0; i < std::ssize(values); ++i) {
        const double ratio = values[i] / (inputs[i] * draw.scale);
        // y says nothing where x is 0 or not finite, and little where it underflows.
        const double doubt = is_finite(inputs[i]) ? underflow / std::abs(inputs[i]) : infinity;
        if (draw.negative_only && inputs[i] > 0) {
            values[i] = 1;
        } else if (!(doubt < (draw.high - draw.low) / 2 + format.unit_roundoff) ||
                   (!uniform && doubt > 0.25)) {
            values[i] = (draw.low + draw.high) / 2;
            slack[i] = (draw.high - draw.low) / 2;
        } else if (uniform && doubt > format.unit_roundoff * draw.high) {
            values[i] = std::clamp(ratio, draw.low, draw.high);
            slack[i] = doubt;
        } else {
            values[i] = uniform ? ratio : static_cast<double>(ratio != 0);
            slack[i] = uniform && doubt > format.unit_roundoff * std::abs(ratio) ? doubt : 0;
            sample.values.push_back(values[i]);
            sample.positions.push_back(i);
        }
    }
    return {Tensor::from_values(DType::fp64, output.shape, values), std::move(slack), uniform,
            fault_of(sample, output, true), "y"};
}

} // namespace

bool has_draws(const Call& call) {
    return std::any_of(call.outputs.begin(), call.outputs.end(),
                       [](const Operand& output) { return output.draw.has_value(); });
}

std::optional<std::vector<Drawn>> read_draws(const Call& call, const Frame& got) {
    const Tensor x = call.nodes.empty() ? got.inputs[0] : Tensor();
    std::vector<Drawn> draws;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
        if (!call.outputs[i].draw) {
            continue;
        }
        if (!got.outputs[i] && !(x && got.outputs[0])) {
            return std::nullopt;
        }
        draws.push_back(got.outputs[i] ? from_output(call.outputs[i], got.outputs[i], x)
                                       : from_ratio(call.outputs[i], got.outputs[0], x));
    }
    return draws;
}

std::vector<Drawn> sample_draws(const Call& call, std::uint64_t stream) {
    std::vector<Drawn> draws;
    for (const Operand& output : call.outputs) {
        if (output.draw) {
            draws.push_back({sample_draw(output, stream++).to(DType::fp64),
                             {},
                             output.draw->law == Draw::Law::uniform});
        }
    }
    return draws;
}

} // namespace gradcheck
