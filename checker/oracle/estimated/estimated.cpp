#include "checker/oracle/estimated/estimated.hpp"

#include "base/core/random.hpp"
#include "base/core/rounding.hpp"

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

Injection injection_for(const Call& call, const Precision& precision, double gain,
                        std::uint64_t seed) {
    const Format& format = format_of(call.dtype);
    const double accumulator = gain * format_of(precision.accumulator).unit_roundoff;
    // Autocast rounds a product's wider operands.
    const bool narrows =
        precision.tier >= Tier::saved && is_wider(precision.accumulator, call.dtype) &&
        std::ranges::any_of(std::array{&call.inputs, &call.outputs}, [&](const auto* operands) {
            return std::ranges::any_of(*operands, [&](const Operand& it) {
                return is_floating(it.dtype) && is_wider(it.dtype, call.dtype);
            });
        });
    return {seed,
            gain * format.unit_roundoff,
            accumulator,
            gain *
                std::max(precision.operand_bits > 0 ? std::ldexp(1.0, -precision.operand_bits) : 0,
                         narrows ? format.unit_roundoff : 0),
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

class EstimatedOracle final : public OracleInterface {
  public:
    explicit EstimatedOracle(PlainFunction plain) : plain_(std::move(plain)) {}

    [[nodiscard]] std::string_view name() const override { return "estimated"; }

    Expectation expect(const Question& question, int order) override {
        if (question.call.order > estimated_order_) {
            estimate(question);
        }
        Expectation expected = blank_expectation(question, order);
        for (Acceptable& tensor : expected.tensors) {
            tensor.precision.tier = Tier::eager;
            const auto found = std::ranges::find(estimates_, tensor.slot.name,
                                                 [](const Estimate& it) { return it.slot.name; });
            if (found == estimates_.end()) {
                tensor.obstacle = {"the reference: " + refusal_, true};
            } else {
                tensor.bounds = {
                    .value = found->value, .worst = found->spread, .slack = found->slack};
            }
        }
        return expected;
    }

  private:
    /// Leaves half of each budget in `spread`, as Bounds::worst has it.
    void estimate(const Question& question) {
        const Call& call = question.call;
        const Precision& precision = question.standard.precisions.front();
        const Frame wide = widened(question.data.frame);
        const Execution truth = plain_(call, wide, {});
        refusal_ = truth.reason;
        estimated_order_ = call.order;
        estimates_.clear();
        for (const Slot& slot : slots(up_to_order(call, truth.order))) {
            const std::vector<double> zeros(element_count(slot.shape));
            estimates_.push_back({slot, truth.frame[slot].values(), zeros, zeros});
        }

        const Format& format = format_of(call.dtype);
        const double gain = std::max(1.0, smallest_noise / format.unit_roundoff);
        for (int sample = 0; sample < samples + kink_samples; ++sample) {
            const bool for_kinks = sample >= samples;
            const Execution noisy =
                plain_(call, for_kinks ? nudged(wide, call, sample) : wide,
                       injection_for(call, precision, for_kinks ? gain * kink_gain : gain,
                                     substream(question.seed, sample)));
            for (Estimate& estimate : estimates_) {
                for_kinks ? estimate.add_kink_sample(noisy.frame)
                          : estimate.add_sample(noisy.frame);
            }
        }

        // In fp64 the plain function's own error is as large as the kernel's.
        const double budget = deviations / gain * (call.dtype == DType::fp64 ? std::sqrt(2.0) : 1);
        for (Estimate& estimate : estimates_) {
            const bool flushes = question.standard.precisions[estimate.slot.order].flush_to_zero;
            for (double& spread : estimate.spread) {
                spread = ((spread * budget) + (flushes ? format.smallest_normal : 0)) / 2;
            }
        }
    }

    PlainFunction plain_;
    int estimated_order_ = -1;
    std::vector<Estimate> estimates_;
    std::string refusal_;
};

} // namespace

std::unique_ptr<OracleInterface> estimated_oracle(PlainFunction plain) {
    return std::make_unique<EstimatedOracle>(std::move(plain));
}

} // namespace gradcheck
