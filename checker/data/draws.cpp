#include "checker/data/draws.hpp"

#include "base/core/draw.hpp"
#include "base/core/dtype_table.hpp"
#include "base/core/frame_lists.hpp"
#include "base/core/rounding.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// `x` is absent behind another node, where only a draw of 1 shows that the law did not apply.
Drawn from_output(const Operand& output, const Tensor& got, const Tensor& x) {
    Drawn drawn{
        got.to(DType::fp64), {}, output.draw->law == Draw::Law::uniform, output.name, output};
    const std::vector<double> values = got.values();
    const std::vector<double> inputs = x ? x.values() : std::vector<double>();
    Drawn::Sample& sample = drawn.sample;
    for (Index i = 0; i < std::ssize(values); ++i) {
        const bool surely = x && inputs[i] < 0;
        const bool maybe = (!x || !(inputs[i] > 0)) && values[i] != 1;
        if (!output.draw->negative_only || surely || maybe) {
            sample.values.push_back(values[i]);
            sample.positions.push_back(i);
        }
    }
    return drawn;
}

Drawn from_ratio(const Operand& output, const std::string& name, const Tensor& y, const Tensor& x) {
    const Draw& draw = *output.draw;
    const Format& format = format_of(output.dtype);
    const bool uniform = draw.law == Draw::Law::uniform;
    const double underflow =
        has_wide_range(output.dtype) ? format.smallest_normal : format.smallest;
    const std::vector<double> inputs = x.values();
    std::vector<double> values = y.values();
    std::vector<double> slack(values.size());
    Drawn::Sample sample;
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
    return {Tensor::from_values(DType::fp64, output.shape, values),
            std::move(slack),
            uniform,
            name,
            output,
            std::move(sample),
            true};
}

} // namespace

bool has_draws(const Call& call) {
    return std::any_of(call.outputs.begin(), call.outputs.end(),
                       [](const Operand& output) { return output.draw.has_value(); });
}

std::optional<std::vector<Drawn>> read_draws(const Call& call, const Frame& got) {
    const std::vector<Node> nodes = nodes_of(call);
    const Tensor x = nodes.size() == 1 ? got.inputs[nodes[0].arguments[0]] : Tensor();
    std::vector<Drawn> draws;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
        if (!call.outputs[i].draw) {
            continue;
        }
        if (!got.outputs[i] && !(x && got.outputs[0])) {
            return std::nullopt;
        }
        draws.push_back(got.outputs[i]
                            ? from_output(call.outputs[i], got.outputs[i], x)
                            : from_ratio(call.outputs[i], call.outputs[0].name, got.outputs[0], x));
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
