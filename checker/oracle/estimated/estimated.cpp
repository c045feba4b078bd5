#include "checker/oracle/estimated/estimated.hpp"

#include "base/core/random.hpp"
#include "base/core/rounding.hpp"
#include "checker/verdict/compare.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

constexpr int samples = 32;
constexpr double deviations = 8;

/// A kernel's rounding may cross a kink that the samples all missed. Further runs with much more
/// noise cross it, and show that by moving far more than in proportion.
constexpr int kink_samples = 12;
constexpr double kink_gain = 6;
/// Their inputs move as well, to either side of a kink or a tie that they lie on exactly.
constexpr double nudge = 0x1p-44;
constexpr double nudge_at_zero = 0x1p-200;

/// Noise of fp64's own size would be rounded away, so it is injected larger and scaled back.
constexpr double smallest_noise = 0x1p-34;

Frame widened(const Frame& data) {
    Frame wide = data;
    for (Tensors* list : {&wide.inputs, &wide.grad_outputs, &wide.directions}) {
        for (Tensor& tensor : *list) {
            if (tensor && is_floating(tensor.dtype())) {
                tensor = tensor.to(DType::fp64);
            }
        }
    }
    return wide;
}

/// Consecutive samples move each element in opposite ways.
Frame nudged(Frame data, const Call& call, int sample) {
    for (std::size_t i = 0; i < data.inputs.size(); ++i) {
        if (call.inputs[i].differentiated) {
            std::vector<double> values = data.inputs[i].values();
            std::vector<double> moves(values.size());
            fill_uniform(substream(sample / 2, i), 0, moves);
            for (std::size_t j = 0; j < values.size(); ++j) {
                const double size = values[j] == 0 ? nudge_at_zero : nudge * values[j];
                values[j] +=
                    is_finite(size) ? (moves[j] - 0.5) * (sample % 2 == 0 ? size : -size) : 0;
            }
            data.inputs[i] = Tensor::from_values(DType::fp64, data.inputs[i].shape(), values);
        }
    }
    return data;
}

Injection injection_for(DType dtype, const Precision& precision, double gain, std::uint64_t seed) {
    const Format& format = format_of(dtype);
    const double accumulator = gain * format_of(precision.accumulator).unit_roundoff;
    return {seed,
            gain * format.unit_roundoff,
            accumulator,
            precision.operand_bits > 0 ? std::ldexp(gain, -precision.operand_bits) : 0,
            precision.library_error * accumulator,
            gain * (precision.flush_to_zero ? format.smallest_normal : format.smallest)};
}

/// What the runs of the plain function say of one tensor.
struct Estimate {
    Slot slot;
    std::vector<double> value;
    std::vector<double> spread; ///< The root mean square of the injected noise's effect.
    std::vector<double> slack;

    void add_sample(const Frame& noisy) {
        for_each_shift(noisy, [&](std::size_t i, double shift) {
            spread[i] = std::hypot(spread[i], shift / std::sqrt(samples));
        });
    }

    void add_kink_sample(const Frame& noisy) {
        for_each_shift(noisy, [&](std::size_t i, double shift) {
            const double smooth = kink_gain * deviations * spread[i];
            if (shift > smooth + (smallest_noise * std::abs(value[i])) + std::sqrt(nudge_at_zero)) {
                slack[i] = std::max(slack[i], shift);
            }
        });
    }

    /// Noise that leaves the function's domain says nothing.
    template <class Body> void for_each_shift(const Frame& noisy, Body body) const {
        const std::vector<double> values = noisy[slot] ? noisy[slot].values() : value;
        for (std::size_t i = 0; i < value.size(); ++i) {
            if (is_finite(values[i] - value[i])) {
                body(i, std::abs(values[i] - value[i]));
            }
        }
    }
};

} // namespace

std::vector<TensorResult> judge_by_estimate(const PlainFunction& plain, const Call& call,
                                            const Data& data, const Frame& got,
                                            std::span<const Precision> precisions,
                                            std::uint64_t seed) {
    const Frame wide = widened(data.frame);
    const Execution truth = plain(wide, {});
    std::vector<Estimate> estimates;
    for (const Slot& slot : slots(call)) {
        const bool known = slot.order <= truth.order && got[slot];
        const std::vector<double> zeros(known ? element_count(slot.shape) : 0);
        estimates.push_back({slot, known ? truth.frame[slot].values() : zeros, zeros, zeros});
    }

    const double gain = std::max(1.0, smallest_noise / format_of(call.dtype).unit_roundoff);
    for (int sample = 0; sample < samples + kink_samples; ++sample) {
        const bool for_kinks = sample >= samples;
        const Execution noisy =
            plain(for_kinks ? nudged(wide, call, sample) : wide,
                  injection_for(call.dtype, precisions.front(), for_kinks ? gain * kink_gain : gain,
                                substream(seed, sample)));
        for (Estimate& estimate : estimates) {
            for_kinks ? estimate.add_kink_sample(noisy.frame) : estimate.add_sample(noisy.frame);
        }
    }

    // In fp64 the plain function's own error is as large as the kernel's.
    const double budget = deviations / gain * (call.dtype == DType::fp64 ? std::sqrt(2.0) : 1);
    std::vector<TensorResult> results;
    for (auto& [slot, value, spread, slack] : estimates) {
        Precision precision = precisions[slot.order];
        precision.tier = Tier::eager;
        TensorResult result{.name = slot.name,
                            .order = slot.order,
                            .status = Status::unsupported,
                            .message = "the reference: " + truth.reason,
                            .precision = precision,
                            .shape = slot.shape,
                            .elements = element_count(slot.shape)};
        if (slot.order <= truth.order && got[slot]) {
            const double flushed =
                precision.flush_to_zero ? format_of(call.dtype).smallest_normal : 0;
            for (double& half_budget : spread) {
                half_budget = ((half_budget * budget) + flushed) / 2;
            }
            result = judge_elements(slot, got[slot],
                                    {.value = value, .worst = spread, .slack = slack}, precision);
        }
        result.oracle = "estimated";
        results.push_back(std::move(result));
    }
    return results;
}

} // namespace gradcheck
