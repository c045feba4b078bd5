#include "base/core/signature.hpp"
#include "checker/diagnosis/failure.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::diagnosis {
namespace {

/// Whether the result passes for `setup`, and lies nearer to that truth than to its own.
bool nearer_to(const Setup& setup, const Failure& failure, Experiments& tries) {
    const auto verdict = tries.judge_as(failure.slot, setup, tries.precision(failure.slot));
    return verdict && verdict->status == Status::pass &&
           verdict->rms_relative < failure.verdict.rms_relative;
}

/// As narrow_dtype_of, unless the values are too few or too round to show anything.
std::optional<DType> digits_shown(const Tensor& tensor) {
    const auto has_fraction = [](double value) { return value != std::round(value); };
    return tensor && std::ranges::count_if(tensor.values(), has_fraction) >= 4
               ? narrow_dtype_of(tensor)
               : std::nullopt;
}

/// With each tensor in the dtype that it had.
Setup working_in(DType dtype, Setup setup) {
    setup.call.dtype = dtype;
    for (Node& node : setup.call.nodes) {
        node.call.dtype = dtype;
    }
    return setup;
}

} // namespace

Clue narrowed_result(const Failure& failure, Experiments& tries) {
    const auto narrow = narrow_dtype_of(tries.scene.run[failure.slot]);
    const bool is_wide = is_wider(failure.slot.dtype, tries.scene.call.dtype);
    if (!narrow ||
        !(failed_by(failure.verdict, Rule::width) ||
          ((is_wide || (failure.slot.dtype == DType::fp16 && failure.got.size() >= 12)) &&
           failure.verdict.rms_relative < 2 * format_of(*narrow).unit_roundoff))) {
        return std::nullopt;
    }
    return Finding{
        "narrowed_result",
        fmt::format("this {} result passed through {}: it was rounded to {} and widened again",
                    name(failure.slot.dtype), is_wide ? "16 bits" : "fewer digits", name(*narrow))};
}

Clue narrowed_input(const Failure& failure, Experiments& tries) {
    const DType working = tries.scene.call.dtype;
    for (const Source& source : tries.sources(failure.slot.order)) {
        if (!is_wider(source.operand->dtype, working)) {
            continue;
        }
        Setup setup = tries.setup();
        setup.alter(source, [working](double value, Index) { return round_to(working, value); });
        if (nearer_to(setup, failure, tries)) {
            return Finding{
                "narrowed_input",
                fmt::format(
                    "{} is {}, but was narrowed: the result is right for its values rounded to {}",
                    spoken_name(source), name(source.operand->dtype), name(working))};
        }
    }
    return std::nullopt;
}

Clue wrong_scale(const Failure& failure, Experiments& tries) {
    std::vector<Source> scales =
        reads_fp8(tries.scene.call) ? tries.sources(0) : std::vector<Source>();
    std::erase_if(scales, [](const Source& it) { return is_fp8(it.operand->dtype); });
    const auto take = [&](Setup& setup, const Source& target, const Source& other) {
        const Tensor& values = other.in(tries.scene.data.frame);
        setup.alter(target, [&](double, Index i) { return values.at(i % values.size()); });
    };
    for (const Source& due : scales) {
        for (const Source& used : scales) {
            if (&due == &used) {
                continue;
            }
            Setup setup = tries.setup();
            take(setup, due, used);
            if (nearer_to(setup, failure, tries)) {
                return Finding{"wrong_scale",
                               fmt::format("the wrong operand's scale: {} is used in place of {}",
                                           spoken_name(used), spoken_name(due))};
            }
            take(setup, used, due);
            if (&due < &used && nearer_to(setup, failure, tries)) {
                return Finding{"wrong_scale",
                               fmt::format("the wrong operand's scale: {} and {} are swapped",
                                           spoken_name(due), spoken_name(used))};
            }
        }
    }
    return std::nullopt;
}

Clue narrower_working_dtype(const Failure& failure, Experiments& tries) {
    const Scene& scene = tries.scene;
    Precision precision = tries.precision(failure.slot);
    if (scene.call.dtype != DType::fp32 || precision.tolerance) {
        return std::nullopt;
    }
    const auto advice = [](const std::string& evidence, DType narrow) {
        return Finding{
            "working_dtype",
            fmt::format(
                R"({0}; if that is meant, as under autocast, say dtype="{1}" (in a spec: run in {1}, with "dtype": "fp32" on each tensor))",
                evidence, name(narrow))};
    };
    const std::optional<DType> shown = digits_shown(scene.run[failure.slot]);
    // Finite differences cannot be asked again.
    if (!scene.oracle.knows_truth()) {
        const auto narrow = shown ? shown : digits_shown(scene.run.outputs.front());
        return narrow ? Clue(advice(
                            fmt::format("the results have only the digits of {}", name(*narrow)),
                            *narrow))
                      : std::nullopt;
    }
    if (!shown && precision.operand_bits > 0) {
        return std::nullopt; // The errors of TF32 are of that size too.
    }
    for (const DType narrow : {DType::fp16, DType::bf16}) {
        const double size = failure.verdict.rms_relative / format_of(narrow).unit_roundoff;
        if (shown.value_or(narrow) != narrow || !(size > 1.0 / 16 && size < 3)) {
            continue;
        }
        precision.flush_to_zero = has_wide_range(narrow);
        const auto verdict =
            tries.judge_as(failure.slot, working_in(narrow, tries.setup()), precision);
        const bool may_show = !shown || !scene.call.definition ||
                              scene.call.definition->info().autocast || !scene.call.nodes.empty();
        if (verdict && verdict->status == Status::pass && may_show &&
            !is_no_rounding(failure, tries)) {
            return advice(fmt::format("the errors are those of computing in {}", name(narrow)),
                          narrow);
        }
    }
    return std::nullopt;
}

} // namespace gradcheck::diagnosis
