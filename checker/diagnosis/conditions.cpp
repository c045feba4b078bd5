#include "base/core/layout.hpp"
#include "base/core/random.hpp"
#include "base/core/text.hpp"
#include "checker/diagnosis/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::diagnosis {
namespace {

/// Of a tensor's finite elements.
struct Spread {
    double largest = 0;
    double mean = 0;
    double deviation = 0;
};

Spread spread_of(const Tensor& tensor) {
    std::vector<double> values = tensor.values();
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    const auto count = static_cast<double>(values.size());
    Spread spread;
    for (const double value : values) {
        spread.largest = std::max(spread.largest, std::abs(value));
        spread.mean += value / count;
    }
    for (const double value : values) {
        spread.deviation = std::hypot(spread.deviation, (value - spread.mean) / std::sqrt(count));
    }
    return spread;
}

/// In [0.5, 1), and unrelated from one position to the next.
double scatter(Index position) {
    return 0.5 + std::ldexp(static_cast<double>(random_bits(0, position) >> 11), -54);
}

std::string layout_words(const Memory& memory) {
    switch (memory.kind) {
    case Memory::Kind::permuted:
        return "has its axes stored in the order " + to_string(memory.axes);
    case Memory::Kind::broadcast: return "is broadcast";
    case Memory::Kind::shifted: return "starts at a misaligned address";
    default: return "has gaps and an offset";
    }
}

bool blew_up(const Failure& failure) {
    return std::all_of(failure.failing.begin(), failure.failing.end(),
                       [&](Index i) { return std::isfinite(failure.want[i]); }) &&
           std::any_of(failure.failing.begin(), failure.failing.end(),
                       [&](Index i) { return !std::isfinite(failure.got[i]); });
}

/// As after a division by an infinity.
bool vanished(const Failure& failure) {
    return std::all_of(failure.failing.begin(), failure.failing.end(),
                       [&](Index i) { return failure.got[i] == 0; });
}

/// The setup with every input that `is_extreme` scaled by a power of two, to just below 1.
template <class Predicate>
std::pair<Setup, std::string> brought_to_one(const Experiments& tries, Predicate is_extreme) {
    Setup setup = tries.setup();
    std::vector<std::string> sizes;
    for (const Source& source : tries.sources(0)) {
        const double largest = spread_of(source.in(setup.data.frame)).largest;
        if (largest > 0 && is_extreme(largest)) {
            const int exponent = std::ilogb(largest) + 1;
            setup.alter(source, [=](double value, Index) { return std::ldexp(value, -exponent); });
            sizes.push_back(fmt::format("|{}| up to {:.3g}", source.operand->name, largest));
        }
    }
    return {setup, join(sizes, " and ")};
}

Clue offset(const Failure& failure, Experiments& tries) {
    for (const Source& source : tries.sources(0)) {
        const Spread spread = spread_of(source.in(tries.scene.data.frame));
        const std::string& name = source.operand->name;
        if (spread.deviation > 0 && std::abs(spread.mean) > 16 * spread.deviation &&
            tries.passes("centre " + name, failure.slot,
                         tries.setup().alter(
                             source, [&](double value, Index) { return value - spread.mean; }))) {
            return Finding{
                "cancellation",
                fmt::format("a large offset costs digits: the mean of {} is {:.3g} times its "
                            "deviation, and it passes with the mean taken off",
                            name, std::abs(spread.mean) / spread.deviation)};
        }
    }
    return std::nullopt;
}

/// The change in <gy, y> between inputs `step` to either side, by the device's own forward pass,
/// and as its gradient and the true one predict. The direction is where those two differ.
std::optional<std::array<double, 3>> changes(const Failure& failure, Experiments& tries,
                                             const Source& input, double step) {
    std::array<double, 3> change{};
    for (const double side : {1.0, -1.0}) {
        Setup setup = tries.setup().alter(input, [&](double value, Index i) {
            return value +
                   side * std::copysign(step * scatter(i), failure.got[i] - failure.want[i]);
        });
        setup.call = up_to_order(setup.call, 0);
        const std::optional<Execution> moved = tries.run(setup);
        if (!moved || moved->order < 0) {
            return std::nullopt;
        }
        for (const Source& gy : tries.sources(1)) {
            for (Index i = 0; !gy.is_input() && i < gy.in(tries.scene.data.frame).size(); ++i) {
                change[0] += side * gy.in(tries.scene.data.frame).at(i) *
                             moved->frame.outputs[gy.position].at(i);
            }
        }
        const std::vector<double> x = input.in(setup.data.frame).values();
        for (std::size_t i = 0; i < x.size(); ++i) {
            change[1] += side * failure.got[i] * x[i];
            change[2] += side * failure.want[i] * x[i];
        }
    }
    return change;
}

} // namespace

Clue unrepeatable(const Failure& failure, Experiments& tries) {
    if (failed_by(failure.verdict, Rule::repeat)) {
        return Finding{"unrepeatable",
                       "the same data gives other results from run to run, as with a "
                       "race or state left from an earlier call"};
    }
    if (tries.scene.repeatable != false || !tries.scene.oracle.knows_truth()) {
        return std::nullopt;
    }
    const std::optional<Execution> again = tries.run(tries.setup());
    Index changed = 0;
    for (Index i = 0; again && again->order >= failure.slot.order && i < std::ssize(failure.got);
         ++i) {
        changed +=
            std::abs(again->frame[failure.slot].at(i) - failure.got[i]) > 4 * failure.budget[i] ? 1
                                                                                                : 0;
    }
    if (changed == 0) {
        return std::nullopt;
    }
    return Finding{"unrepeatable",
                   fmt::format("elements ({} in all) change by more than their budget from run to "
                               "run, as with a race or state left from an earlier call",
                               changed)};
}

Clue only_with_strides(const Failure& failure, Experiments& tries) {
    const bool in_strided_run = failed_by(failure.verdict, Rule::strides);
    const Call dense = without_strides(tries.scene.call);
    std::vector<std::pair<Source, Memory>> suspects;
    for (const auto list : {&Frame::inputs, &Frame::grad_outputs}) {
        const auto& operands =
            list == &Frame::inputs ? tries.scene.call.inputs : tries.scene.call.outputs;
        for (std::size_t i = 0; i < operands.size(); ++i) {
            const bool own = operands[i].memory != Memory{};
            if (own || (in_strided_run && operands[i].role == Operand::Role::data)) {
                suspects.push_back({{list, i, &operands[i]},
                                    own ? operands[i].memory : Memory{Memory::Kind::strided}});
            }
        }
    }
    if (suspects.empty() || tries.scene.device == nullptr ||
        (!in_strided_run &&
         tries.retry_layout("dense", failure.slot, dense, false) != Status::pass)) {
        return std::nullopt;
    }
    std::vector<std::string> culprits;
    for (const auto& [source, memory] : suspects) {
        Call call = dense;
        (source.is_input() ? call.inputs : call.outputs)[source.position].memory = memory;
        const std::string condition = spoken_name(source) + " " + layout_words(memory);
        if (tries.retry_layout(condition, failure.slot, call, false) == Status::fail) {
            culprits.push_back(condition);
        }
    }
    if (in_strided_run &&
        tries.retry_layout("results", failure.slot, dense, true) == Status::fail) {
        culprits.emplace_back("the results have gaps");
    }
    return Finding{"layout", culprits.empty()
                                 ? "only with non-contiguous tensors: it passes on contiguous ones"
                                 : "only when " + join(culprits, ", or ") +
                                       ": it passes on contiguous tensors"};
}

Clue only_for_subset(const Failure& failure, Experiments& tries) {
    if (!tries.scene.spec.wrt || failure.slot.order > 1 || !failure.gross()) {
        return std::nullopt;
    }
    Case spec = tries.scene.spec;
    spec.wrt.reset();
    spec.order = std::min(spec.order, 1);
    const std::optional<Setup> setup = tries.setup_for(spec, tries.scene.call.dtype);
    if (!setup || !tries.passes("all gradients", failure.slot, *setup)) {
        return std::nullopt;
    }
    return Finding{
        "subset",
        fmt::format("only when just the gradients of {} are wanted: it passes when all are",
                    join(*tries.scene.spec.wrt))};
}

Clue special_values(const Failure& failure, Experiments& tries) {
    const Frame& data = tries.scene.data.frame;
    for (std::size_t i = 0; i < data.inputs.size() && failure.gross(); ++i) {
        const Source source{&Frame::inputs, i, &tries.scene.call.inputs[i]};
        const std::string& name = source.operand->name;
        const bool is_mask = source.operand->dtype == DType::boolean;
        if (!is_mask && !is_floating(source.operand->dtype)) {
            continue;
        }
        const std::vector<double> values = data.inputs[i].values();
        const double largest = spread_of(data.inputs[i]).largest;
        const double ordinary = largest > 0 ? largest : 1;
        const std::array<std::pair<const char*, bool (*)(double)>, 3> kinds{{
            {"NaN", [](double value) { return std::isnan(value); }},
            {"infinity", [](double value) { return std::isinf(value); }},
            {is_mask ? "false" : "an exact zero", [](double value) { return value == 0; }},
        }};
        for (const auto& kind : kinds) {
            const char* words = kind.first;
            const auto is_special = kind.second;
            const auto count = std::count_if(values.begin(), values.end(), is_special);
            // A mask changes the whole computation, so only a NaN is put down to it.
            if (count == 0 || (is_mask && !blew_up(failure))) {
                continue;
            }
            const Setup setup = tries.setup().alter(source, [&](double value, Index at) {
                return !is_special(value) ? value : (is_mask ? 1 : ordinary * scatter(at));
            });
            // Zero is not to blame for what all equal or small values do, as overflowing a count.
            const auto only_zero = [&] {
                return is_mask || !is_special(0) ||
                       tries.retry(name + " near zero", failure.slot,
                                   tries.setup().alter(source,
                                                       [&](double value, Index) {
                                                           return value == 0 ? ordinary / 64
                                                                             : value;
                                                       }))
                               .value_or(failure.verdict)
                               .status != Status::fail;
            };
            if (tries.passes(name + words, failure.slot, setup) && only_zero()) {
                return Finding{
                    "special_value",
                    fmt::format("only with {} in {}: it passes with each ({} in all) replaced",
                                words, name, count)};
            }
        }
    }
    return std::nullopt;
}

Clue magnitudes(const Failure& failure, Experiments& tries) {
    if (!failure.gross()) {
        return offset(failure, tries);
    }
    if (blew_up(failure) || vanished(failure)) {
        const char* symptom = vanished(failure) ? "zeros" : "NaN or infinity";
        const auto [setup, sizes] =
            brought_to_one(tries, [](double largest) { return largest > 8; });
        const auto scaled =
            sizes.empty() ? std::nullopt : tries.retry("scale down", failure.slot, setup);
        // The formula that overflows may also be inaccurate near zero.
        if (scaled && scaled->sensitivity &&
            (scaled->status == Status::pass ||
             (blew_up(failure) && failed_by(*scaled, Rule::element) &&
              scaled->rms_relative < 0.01))) {
            return Finding{"overflow",
                           fmt::format("an intermediate result leaves the range: {} with {}, "
                                       "and none when scaled down to 1",
                                       symptom, sizes)};
        }
        const DType dtype = tries.scene.call.dtype;
        if (static_cast<double>(failure.verdict.longest_sum) > format_of(dtype).largest) {
            const auto wider = tries.setup_for(tries.scene.spec, DType::fp32);
            const auto verdict = wider ? tries.retry("wider", failure.slot, *wider) : std::nullopt;
            if (!verdict || verdict->status != Status::fail) {
                return Finding{
                    "overflow",
                    fmt::format("a sum or a count {} the range of {}: {} from {} terms{}",
                                verdict ? "leaves" : "seems to leave", name(dtype), symptom,
                                failure.verdict.longest_sum, verdict ? ", and none in fp32" : "")};
            }
        }
    }
    if (Clue clue = offset(failure, tries)) {
        return clue;
    }
    const auto [setup, sizes] =
        brought_to_one(tries, [](double largest) { return largest < 0x1p-10; });
    if (!sizes.empty() && tries.passes("scale up", failure.slot, setup)) {
        return Finding{
            "input_range",
            fmt::format("only for small inputs, here {}: it passes when scaled up to 1", sizes)};
    }
    return std::nullopt;
}

Clue wrong_forward(const Failure& failure, Experiments& tries) {
    const auto wrong_output = [](const TensorResult& verdict) {
        return verdict.order == 0 && verdict.status == Status::fail;
    };
    if (failure.slot.kind != Slot::Kind::grad || has_draws(tries.scene.call) ||
        std::none_of(tries.verdicts.begin(), tries.verdicts.end(), wrong_output)) {
        return std::nullopt;
    }
    const Source input{&Frame::inputs, failure.slot.operand,
                       &tries.scene.call.inputs[failure.slot.operand]};
    const Spread spread = spread_of(input.in(tries.scene.data.frame));
    const double step = (spread.deviation > 0 ? spread.deviation : spread.largest) *
                        std::cbrt(format_of(tries.scene.call.dtype).unit_roundoff);
    // Two steps, so that noise does not agree by luck.
    for (const double size : {step, step / 3}) {
        const auto change = changes(failure, tries, input, size);
        if (!change) {
            return std::nullopt;
        }
        const auto [measured, claimed, true_change] = *change;
        if (!(std::abs(measured - claimed) < 0.2 * std::abs(true_change - claimed))) {
            return std::nullopt;
        }
    }
    return Finding{"wrong_forward",
                   "right for the kernel's own wrong output, by finite differences: "
                   "mend the forward pass first"};
}

} // namespace gradcheck::diagnosis
