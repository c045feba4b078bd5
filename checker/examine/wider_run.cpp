#include "checker/examine/wider_run.hpp"

#include "base/core/random.hpp"
#include "checker/diagnosis/diagnosis.hpp"
#include "checker/oracle/shadow/shadow.hpp"
#include "checker/verdict/conclude.hpp"
#include "checker/verdict/element_bounds.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

Call in_fp32(Call call) {
    for (auto* operands : {&call.inputs, &call.outputs}) {
        for (Operand& operand : *operands) {
            operand.dtype = operand.dtype == call.dtype ? DType::fp32 : operand.dtype;
        }
    }
    call.dtype = DType::fp32;
    return call;
}

/// With a `stream`, each value also moves by an ulp or two of `working`, and each tensor as a
/// whole.
Data in_fp32(Data data, DType working, std::optional<std::uint64_t> stream) {
    const double step = 2 * format_of(working).unit_roundoff;
    for (Tensors* list : {&data.frame.inputs, &data.frame.grad_outputs, &data.frame.directions}) {
        for (Tensor& tensor : *list) {
            if (!tensor || (tensor.dtype() != working && tensor.dtype() != DType::fp32)) {
                continue;
            }
            std::vector<double> values = tensor.values();
            if (stream) {
                // Equal values stay equal, as those of a broadcast tensor must.
                stream = substream(*stream, 1);
                for (double& value : values) {
                    const auto bits = random_bits(*stream, std::bit_cast<Index>(value));
                    value *= 1 - step * (0.7 + std::ldexp(static_cast<double>(bits >> 11U), -52));
                }
            }
            tensor = Tensor::from_values(DType::fp32, tensor.shape(), values);
        }
    }
    return data;
}

/// The kernel in fp32, and what the rules say of it.
struct Wide {
    Call call;
    Standard standard;
    Trial trial;
    Execution run;
    std::vector<TensorResult> verdicts;

    Wide(const Sitting& sitting, Standard held_to, std::optional<std::uint64_t> stream)
        : call(in_fp32(sitting.call)), standard(std::move(held_to)),
          trial(sitting.trial.varied(call,
                                     in_fp32(sitting.trial.data(), sitting.call.dtype, stream))),
          run(execute(sitting.device, call, trial.data().frame)) {
        call = up_to_order(call, std::max(run.order, 0));
    }

    /// The run's result less the truth. Empty if either is missing.
    [[nodiscard]] std::vector<double> errors(const Slot& slot, Device& device) const {
        std::vector<double> found;
        if (slot.order <= run.order) {
            trial.oracle().vary(
                trial.question(call, standard, &device, run.frame), slot, [&](const Tensor& truth) {
                    found = run.frame[slot].values();
                    std::ranges::transform(found, truth.values(), found.begin(), std::minus());
                    return false;
                });
        }
        return found;
    }

    [[nodiscard]] std::vector<TensorResult> judge(const Execution& other, const Call& as,
                                                  Device& device) const {
        const Record found = trial.judge(other, as, standard, &device);
        std::vector<TensorResult> all;
        for (const Slot& slot : slots(up_to_order(as, other.order))) {
            all.push_back(conclude_tensor({slot, standard.precisions[slot.order]}, found));
        }
        return all;
    }

    [[nodiscard]] bool fails(const Slot& slot) const {
        const auto found = std::ranges::find(verdicts, slot.name, &TensorResult::name);
        return found != verdicts.end() && found->status == Status::fail;
    }
};

/// What the kernel was held to in 16 bits.
Acceptable acceptable_of(const Sitting& sitting, const Slot& slot, std::optional<Tier> tier) {
    Question question = sitting.trial.question(sitting.call, sitting.standard, &sitting.device,
                                               sitting.first.frame);
    question.tier = tier;
    question.effort = thorough_effort;
    std::vector<Acceptable> tensors = sitting.trial.oracle().expect(question, slot.order).tensors;
    return *std::ranges::find(tensors, slot.name,
                              [](const Acceptable& it) { return it.slot.name; });
}

/// The rms relative size of the error in fp32, if the error in 16 bits holds that same pattern.
std::optional<double> shared_error(const Sitting& sitting, const Acceptable& narrow,
                                   const Wide& wide) {
    const Slot& slot = narrow.slot;
    const std::vector<double> pattern = wide.errors(slot, sitting.device);
    if (!narrow.has_bounds() || pattern.empty()) {
        return std::nullopt;
    }
    const std::vector<double> got = sitting.first.frame[slot].values();
    const Plane zeros = or_zeros(nullptr, std::ssize(got));
    const ElementBounds bounds(narrow, zeros);
    // In deviations: the error e in 16 bits, and the pattern p in fp32.
    double ee = 0;
    double ep = 0;
    double pp = 0;
    double count = 0;
    double errors = 0;
    double values = 0;
    for (Index i = 0; i < std::ssize(got); ++i) {
        const double scale = 1 / std::sqrt(bounds.variance(i));
        const double e = (got[i] - bounds.v[i]) * scale;
        const double p = pattern[i] * scale;
        if (is_finite(e * e + p * p) && bounds.k[i] == 0) {
            ee += e * e;
            ep += e * p;
            pp += p * p;
            count += 1;
            errors += std::pow(pattern[i], 2);
            values += std::pow(bounds.v[i], 2);
        }
    }
    // Few elements say little of the rest of the error, so it counts as a share of a deviation.
    const double rest =
        std::sqrt((std::max(ee - 2 * ep + pp, 0.0) + (count < 16 ? 0.1 : 0)) / count);
    const bool is_shared = ep > 0.5 * pp && ep < 2 * pp && ep / std::sqrt(pp) > 4 * rest;
    return is_shared ? std::optional(std::sqrt(errors / values)) : std::nullopt;
}

Record findings_in(const Wide& wide, Device& device, std::span<const std::string> tensors,
                   std::uint64_t seed) {
    std::vector<TensorResult> verdicts = wide.verdicts;
    for (TensorResult& verdict : verdicts) {
        verdict.status =
            std::ranges::count(tensors, verdict.name) > 0 ? verdict.status : Status::pass;
    }
    const auto judge = [&](const Execution& run, const Call& call) {
        return wide.judge(run, call, device);
    };
    Record found = diagnose({wide.trial.question(wide.call, wide.standard, &device, wide.run.frame),
                             wide.trial.oracle(), seed, std::nullopt, judge},
                            verdicts);
    std::erase_if(found, [](const Evidence& it) {
        return it.finding->kind == "narrow_precision" || it.finding->kind == "working_dtype";
    });
    return found;
}

Record convictions(const Sitting& sitting, std::span<const TensorResult> verdicts,
                   const Standard& standard, const CheckOptions& options) {
    Wide same(sitting, standard, std::nullopt);
    if (same.run.order < 0) {
        return {};
    }
    same.verdicts = same.judge(same.run, same.call, sitting.device);
    // A rounding that the kernel always makes shows in both as well, but changes with the values.
    std::optional<Wide> nearby;
    Record found;
    std::vector<std::string> convicted;
    for (const Slot& slot : judged_slots(same.call)) {
        const TensorResult& verdict = *std::ranges::find(verdicts, slot.name, &TensorResult::name);
        const bool failed = verdict.status == Status::fail;
        if ((!failed && verdict.tier_needed <= Tier::strict) || !same.fails(slot)) {
            continue;
        }
        const Acceptable narrow = acceptable_of(sitting, slot, verdict.tier_needed);
        if (!shared_error(sitting, narrow, same)) {
            continue;
        }
        if (!nearby) {
            nearby.emplace(sitting, standard, sitting.trial.stream());
        }
        const auto size = shared_error(sitting, narrow, *nearby);
        if (size) {
            convicted.push_back(slot.name);
        }
        if (size && !failed) {
            found.push_back({Evidence::Kind::fault, slot.name,
                             fmt::format("its rounding hides an error that is no rounding: in fp32 "
                                         "it is {:.2g}% off, and in {} it has that same error",
                                         100 * *size, name(sitting.call.dtype)),
                             Rule::wider_run});
        }
    }
    if (options.diagnose && !convicted.empty()) {
        append(found, findings_in(same, sitting.device, convicted, options.seed));
    }
    return found;
}

} // namespace

Record run_wider(const Sitting& sitting, std::span<const TensorResult> verdicts,
                 const std::function<Standard(const Call&)>& standard_for,
                 const CheckOptions& options) {
    const auto is_suspect = [&](const TensorResult& it) {
        return it.status == Status::fail ? options.diagnose : it.tier_needed > Tier::strict;
    };
    if (!is_wider(DType::fp32, sitting.call.dtype) || std::ranges::none_of(verdicts, is_suspect) ||
        !sitting.trial.oracle().caveat().empty()) {
        return {};
    }
    const Call call = in_fp32(sitting.call);
    try {
        return support_for(sitting.device, call).order < call.order
                   ? Record()
                   : convictions(sitting, verdicts, changed(standard_for(call), allow_unasked_tf32),
                                 options);
    } catch (const Crash&) {
        return {}; // It was never asked to take fp32.
    } catch (const Error&) {
        // As for want of memory. A run that could only have explained a failure is not missed.
        if (std::ranges::any_of(verdicts, [&](const TensorResult& it) {
                return is_suspect(it) && it.status != Status::fail;
            })) {
            throw;
        }
        return {};
    }
}

} // namespace gradcheck
