#include "base/core/gpus.hpp"
#include "base/core/signature.hpp"
#include "checker/diagnosis/failure.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::diagnosis {
namespace {

using Names = std::vector<std::string>;

/// What a policy may allow beyond those in force.
struct Allowance {
    TensorCores cores = TensorCores::none;
    bool tf32 = false;
    bool fast_math = false;

    bool operator==(const Allowance&) const = default;

    void operator()(Precision& precision) const {
        precision.tensor_cores = cores == TensorCores::none ? precision.tensor_cores : cores;
        precision.operand_bits = tf32 ? tf32_bits : precision.operand_bits;
        precision.fast_math = precision.fast_math || fast_math;
    }

    [[nodiscard]] Names names() const {
        Names all{cores == TensorCores::none ? "" : std::string(name(cores)), tf32 ? "tf32" : "",
                  fast_math ? "fast_math" : ""};
        std::erase(all, "");
        return all;
    }
};

/// All that is not allowed already. Nothing if the errors are too large to be a GPU's.
Allowance widest_for(const Experiments& tries) {
    const Call& call = tries.scene.call;
    const bool fp8 = reads_fp8(call);
    Allowance widest;
    for (const TensorResult& verdict : tries.verdicts) {
        if (verdict.status != Status::fail) {
            continue;
        }
        const Precision& precision = tries.scene.standard.precisions[verdict.order];
        if (call.dtype == DType::fp64 || precision.tolerance ||
            !(verdict.rms_relative < (fp8 ? 0.25 : 0.02)) || failed_by(verdict, Rule::non_finite)) {
            return {};
        }
        // Below this, the loss in 16 bits is within the budget of rounding.
        constexpr Index long_sum = 64;
        if (precision.tensor_cores == TensorCores::none &&
            (fp8 || verdict.longest_sum >= long_sum)) {
            widest.cores = TensorCores::any_gpu;
        }
        widest.tf32 = widest.tf32 || (call.dtype == DType::fp32 && precision.operand_bits == 0);
        widest.fast_math = widest.fast_math || !precision.fast_math;
    }
    return widest;
}

/// The least under which every tensor that failed would pass.
Allowance least_for(const Experiments& tries) {
    const auto acquits = [&](const Allowance& allowance) {
        const auto verdicts = tries.scene.judge_by(changed(tries.scene.standard, allowance));
        return std::ranges::all_of(tries.verdicts, [&](const TensorResult& before) {
            const auto after = std::ranges::find(verdicts, before.name, &TensorResult::name);
            return before.status != Status::fail ||
                   (after != verdicts.end() && after->status == Status::pass);
        });
    };
    Allowance least = widest_for(tries);
    if (!tries.scene.judge_by || least == Allowance() || !acquits(least)) {
        return {};
    }
    const auto narrow_to = [&](const Allowance& narrower) {
        const bool serves = narrower == least || acquits(narrower);
        least = serves ? narrower : least;
        return serves;
    };
    narrow_to({least.cores, least.tf32, false});
    using enum TensorCores;
    for (const TensorCores cores : {none, h100, a100, ada, v100}) {
        if (least.cores == none || narrow_to({cores, least.tf32, least.fast_math})) {
            break;
        }
    }
    narrow_to({least.cores, false, least.fast_math});
    return least;
}

const Names& missing_policies(Experiments& tries) {
    if (!tries.missing_policies) {
        tries.missing_policies = least_for(tries).names();
    }
    return *tries.missing_policies;
}

bool misses(Experiments& tries, std::string_view policy) {
    return std::ranges::count(missing_policies(tries), policy) > 0;
}

std::string remedy(Experiments& tries) {
    const Names& names = missing_policies(tries);
    if (tries.scene.spell_policies) {
        return "it would pass with " + tries.scene.spell_policies(names);
    }
    std::string calls;
    for (const std::string& name : names) {
        calls += fmt::format("{}load_policy(\"{}\")", calls.empty() ? "" : " and ", name);
    }
    return "it would pass with " + calls;
}

/// Of the elements that fail, or of all if none does, two in three are too small.
bool leans_toward_zero(const Failure& failure) {
    const Index count =
        failure.failing.empty() ? std::ssize(failure.got) : std::ssize(failure.failing);
    Index below = 0;
    Index above = 0;
    for (Index n = 0; n < count; ++n) {
        const Index i = failure.failing.empty() ? n : failure.failing[n];
        const double want = std::abs(round_to(failure.slot.dtype, failure.want[i]));
        below += std::abs(failure.got[i]) < want ? 1 : 0;
        above += std::abs(failure.got[i]) > want ? 1 : 0;
    }
    return below > 2 * above;
}

/// On data that TF32 holds, a single product loses nothing to it.
bool passes_on_short_values(const Failure& failure, Experiments& tries) {
    Setup setup = tries.setup();
    for (const Source& source : tries.sources(2)) {
        setup.alter(source, [](double value, Index) { return round_to(DType::bf16, value); });
    }
    const std::optional<TensorResult> verdict = tries.retry("short values", failure.slot, setup);
    return verdict && verdict->rms_relative < failure.verdict.rms_relative / 4;
}

} // namespace

Clue undeclared_tf32(const Failure& failure, Experiments& tries) {
    // On data of one sign, dropped bits look like a wrong factor below 1.
    if (!misses(tries, "tf32") ||
        ((common_factor(failure, tries) || is_no_rounding(failure, tries)) &&
         !(leans_toward_zero(failure) && passes_on_short_values(failure, tries)))) {
        return std::nullopt;
    }
    return Finding{"narrow_precision",
                   fmt::format("TF32 inside fp32: the relative error is {:.2g}, and {}",
                               failure.verdict.rms_relative, remedy(tries))};
}

Clue undeclared_tensor_cores(const Failure& failure, Experiments& tries) {
    // The losses of fp8 show even where they cancel.
    if (!(reads_fp8(tries.scene.call) || leans_toward_zero(failure)) ||
        widest_for(tries).cores == TensorCores::none || misses(tries, "tf32") ||
        std::ranges::none_of(every_tensor_cores,
                             [&](TensorCores it) { return misses(tries, name(it)); })) {
        return std::nullopt;
    }
    return Finding{"tensor_cores",
                   fmt::format("sums of {} terms lose as much as they do on tensor cores, which "
                               "truncate: {}, or with the name of its own GPU",
                               failure.verdict.longest_sum, remedy(tries))};
}

Clue undeclared_fast_math(const Failure& failure, Experiments& tries) {
    // No GPU approximates in fp64, so an error that shows there too is the formula's.
    if (!misses(tries, "fast_math") ||
        in_wider_dtype(failure, tries, DType::fp64) == Status::fail) {
        return std::nullopt;
    }
    return Finding{"fast_math", "the errors are within those of a GPU's approximate tanh, log, sin "
                                "and cos: " +
                                    remedy(tries)};
}

} // namespace gradcheck::diagnosis
