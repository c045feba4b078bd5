#include "checker/diagnosis/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::diagnosis {
namespace {

bool representable(const Failure& failure, DType dtype) {
    return failure.got.size() >= 4 &&
           std::all_of(failure.got.begin(), failure.got.end(),
                       [&](double value) { return round_to(dtype, value) == value; });
}

/// Whether the errors are what the model predicts, were each rounding that of `narrow`.
bool rounded_as(const Failure& failure, DType dtype, DType narrow) {
    const double coarser = format_of(narrow).unit_roundoff / format_of(dtype).unit_roundoff;
    const double size = failure.verdict.rms_sigma / coarser;
    return size > 0.003 && size < 3 && failure.verdict.worst[0].budget_used < 4 * coarser;
}

/// A sum of like terms stops growing at a power of two, once they are below half its ulp.
bool stalled(const Failure& failure, DType dtype) {
    if (failure.failing.empty()) {
        return false;
    }
    const double level = std::abs(failure.got[failure.failing[0]]);
    int exponent = 0;
    return std::frexp(level, &exponent) == 0.5 &&
           failure.verdict.longest_sum > (Index{1} << format_of(dtype).bits) &&
           std::all_of(failure.failing.begin(), failure.failing.end(), [&](Index i) {
               return std::abs(failure.got[i]) == level && std::abs(failure.want[i]) > level;
           });
}

bool passes_at(const Failure& failure, Experiments& tries, const Precision& precision) {
    const auto verdict = tries.judge_as(failure.slot, tries.setup(), precision);
    return verdict && verdict->status == Status::pass;
}

Clue in_16_bits(const Failure& failure, Experiments& tries) {
    const DType dtype = tries.scene.call.dtype;
    const std::optional<Status> wider = in_wider_dtype(failure, tries, DType::fp32);
    if (wider == Status::fail) {
        return std::nullopt;
    }
    const char* also = wider == Status::pass ? ", and passes in fp32" : "";
    const Index terms = failure.verdict.longest_sum;
    // Without a wider run, a small slip in a formula looks like rounding too.
    if (!wider && common_factor(failure, tries) && !stalled(failure, dtype)) {
        return std::nullopt;
    }
    Precision looser = tries.precision(failure.slot);
    for (const Tier tier : {Tier::saved, Tier::eager}) {
        looser.tier = tier;
        if (tier > tries.precision(failure.slot).tier && passes_at(failure, tries, looser)) {
            return Finding{
                "tier",
                fmt::format("would pass at tier {}, where {} may be rounded to {}{}", name(tier),
                            tier == Tier::saved ? "saved values" : "every intermediate result",
                            name(dtype), also)};
        }
    }
    looser.tier = Tier::split;
    const bool split =
        tries.precision(failure.slot).tier < Tier::split && passes_at(failure, tries, looser);
    looser.tier = tries.precision(failure.slot).tier;
    looser.accumulator = dtype;
    const auto narrow =
        terms > 2 ? tries.judge_as(failure.slot, tries.setup(), looser) : std::nullopt;
    const bool fits =
        narrow && (narrow->status == Status::pass || (wider && narrow->status != Status::fail));
    const bool coarse = failure.verdict.rms_relative > 2 * format_of(dtype).unit_roundoff;
    if (split || fits || stalled(failure, dtype) || (wider && terms >= 256 && coarse)) {
        return Finding{
            "storage_accumulation",
            fmt::format(
                "sums seem to be kept in {}: it is {:.2g}% off after sums of {} terms{}{}{}",
                name(dtype), 100 * failure.verdict.rms_relative, terms,
                stalled(failure, dtype)
                    ? fmt::format(", stuck at {}", failure.got[failure.failing[0]])
                    : "",
                split ? "; it would pass at tier split" : "", also)};
    }
    return std::nullopt;
}

Clue narrower_inside(const Failure& failure, DType dtype, DType narrow) {
    return Finding{
        "narrow_precision",
        fmt::format("{} inside {}: the relative error is {:.2g}, and {} rounds by {:.2g}{}",
                    name(narrow), name(dtype), failure.verdict.rms_relative, name(narrow),
                    format_of(narrow).unit_roundoff,
                    representable(failure, narrow)
                        ? fmt::format("; every result is a value of {}", name(narrow))
                        : "")};
}

} // namespace

std::optional<Status> in_wider_dtype(const Failure& failure, Experiments& tries, DType wider) {
    const std::optional<Setup> setup = tries.setup_for(tries.scene.spec, wider);
    const auto verdict = setup ? tries.retry("wider", failure.slot, *setup) : std::nullopt;
    if (!verdict) {
        return std::nullopt;
    }
    // A kernel that is written for one dtype narrows other data itself, or misreads it.
    const auto narrowed = [&](const Element& it) {
        const DType working = tries.scene.call.dtype;
        return round_to(is_wider(failure.slot.dtype, working) ? working : failure.slot.dtype,
                        it.got) == it.got;
    };
    const bool misread = !(verdict->rms_relative < 16 * failure.verdict.rms_relative) ||
                         failed_by(*verdict, Rule::non_finite);
    return verdict->status == Status::fail &&
                   (misread || std::ranges::all_of(verdict->worst, narrowed))
               ? std::nullopt
               : std::optional(verdict->status);
}

bool is_no_rounding(const Failure& failure, Experiments& tries) {
    if (const std::optional<Status> wider = in_wider_dtype(failure, tries, DType::fp64)) {
        return wider == Status::fail;
    }
    // It has no fp64. But the errors of rounding change when each value moves by an ulp of bf16.
    Setup nearby = tries.setup();
    for (const Source& source : tries.sources(failure.slot.order)) {
        nearby.alter(source, [](double value, Index) { return value * (1 - 0x1.9p-8); });
    }
    const std::optional<Execution> run = tries.run(nearby);
    const auto truth =
        run && run->order >= failure.slot.order
            ? tries.truth(failure.slot, nearby, tries.precision(failure.slot), run->frame)
            : std::nullopt;
    double squares = 0;
    double changes = 0;
    for (Index i = 0; truth && i < std::ssize(failure.got); ++i) {
        const double error = failure.got[i] - failure.want[i];
        const double change =
            run->frame[failure.slot].at(i) - entry(truth->bounds->value, i) - error;
        squares += std::isfinite(change) ? error * error : 0;
        changes += std::isfinite(change) ? change * change : 0;
    }
    return changes < squares / 25;
}

Clue lower_precision(const Failure& failure, Experiments& tries) {
    const DType dtype = tries.scene.call.dtype;
    if (tries.precision(failure.slot).tolerance ||
        !std::isfinite(failure.verdict.worst[0].budget_used)) {
        return std::nullopt;
    }
    if (dtype == DType::fp64) {
        return rounded_as(failure, dtype, DType::fp32)
                   ? narrower_inside(failure, dtype, DType::fp32)
                   : std::nullopt;
    }
    if (dtype != DType::fp32) {
        return in_16_bits(failure, tries);
    }
    for (const DType narrow : {DType::bf16, DType::fp16}) {
        if (representable(failure, narrow) && rounded_as(failure, dtype, narrow)) {
            return narrower_inside(failure, dtype, narrow);
        }
    }
    return rounded_as(failure, dtype, DType::fp16) ? undeclared_tf32(failure, tries) : std::nullopt;
}

} // namespace gradcheck::diagnosis
