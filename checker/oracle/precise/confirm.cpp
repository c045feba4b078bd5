#include "checker/oracle/precise/confirm.hpp"

#include "base/core/parallel.hpp"
#include "base/core/random.hpp"
#include "checker/data/smaller_case.hpp"
#include "checker/oracle/precise/definition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradcheck {
namespace {

// In the operations that Tape::cost counts.
constexpr Index whole_case_cost = 20'000;
constexpr Index shrunken_case_cost = 6'000;
constexpr Index sample_cost = 3'000;
constexpr Index element_cost = 3'000'000;

/// The two may differ by a thousandth of the budget. Where the definition has no finite value, as
/// at the edge of a domain, the kernels state the limit. They may multiply by zero an infinity that
/// the definition skips: one in the data, or one that arises inside a graph.
void require_agreement(const Call& call, const Frame& frame, const Truth& truth, Index i,
                       DoubleDouble defined) {
    const Expected& expected = truth.expected;
    const auto at = [i](std::span<const double> plane) { return plane.empty() ? 0 : plane[i]; };
    const DoubleDouble computed{at(expected.value), at(expected.low)};
    const double allowed =
        budget({at(expected.worst), at(expected.variance)}, expected.statistical) / 1024 +
        at(expected.slack) +
        0x1p-20 * format_of(call.dtype).unit_roundoff * std::abs(defined.high) +
        format_of(call.dtype).smallest_normal / 1024 + 0x1p-1022;
    if (!is_finite(defined.high) || std::abs((computed - defined).high) <= allowed ||
        (!is_finite(computed.high) &&
         (defined.high == 0 || !all_finite(frame) || !call.nodes.empty()))) {
        return;
    }
    throw OracleFault(fmt::format(
        "the analytic kernels of {} give {} for {}{} of {}, but its definition gives {}", call.op,
        computed.high, truth.slot.name, to_string(unravel(i, truth.slot.shape)),
        to_string(truth.slot.shape), defined.high));
}

bool confirm_whole(PreciseOracle& oracle, std::span<const Precision> precisions, bool fused,
                   Index most) {
    const Frame frame = oracle.frame_with_draws();
    if (!definition_cost(oracle.call(), frame, most)) {
        return false;
    }
    oracle.prepare(precisions, fused);
    std::vector<const Truth*> truths;
    for (int order = 0; order < std::ssize(precisions); ++order) {
        for (const Truth& truth : oracle.truths(order, precisions[order], fused)) {
            truths.push_back(&truth);
        }
    }
    Definition definition(oracle.call(), frame);
    definition.evaluate_all();
    for (const Truth* truth : truths) {
        for (Index i = 0; i < element_count(truth->slot.shape); ++i) {
            require_agreement(oracle.call(), frame, *truth, i, definition.element(truth->slot, i));
        }
    }
    return true;
}

/// Of each tensor, the last element, where a tile's tail is, and one at random.
std::vector<Confirmation::Sample> define_samples(const Case& spec, const PreciseOracle& oracle,
                                                 Index orders, Index most) {
    const Frame frame = oracle.frame_with_draws();
    std::vector<Confirmation::Sample> samples;
    const auto add = [&](const Slot& slot, Index position) {
        const auto defined = define_element(oracle.call(), frame, slot, position, most);
        if (defined) {
            samples.push_back({slot.name, position, *defined});
        }
        return defined.has_value();
    };
    for (const Slot& slot : slots(oracle.call())) {
        const Index size = element_count(slot.shape);
        if (slot.order < orders && size > 0 && add(slot, size - 1)) {
            const std::uint64_t bits = random_bits(substream(stable_hash(spec.id), slot.name), 0);
            add(slot, static_cast<Index>(bits % size));
        }
    }
    return samples;
}

bool confirm_shrunken(const Case& spec, const Call& original, std::span<const Precision> precisions,
                      bool fused) {
    std::optional<PreciseOracle> smallest;
    for (auto smaller = smaller_case(spec, original.dtype); smaller;
         smaller = smaller_case(*smaller, original.dtype)) {
        smaller->order = original.order;
        const Call call = resolve(*smaller, original.dtype);
        Index elements = element_count(call.outputs[0].shape);
        for (const Operand& input : call.inputs) {
            elements += element_count(input.shape);
        }
        if (elements <= whole_case_cost) {
            smallest.emplace(call, draw_data(*smaller, call, 0), sample_draws(call, 0));
            if (confirm_whole(*smallest, precisions, fused, shrunken_case_cost)) {
                return true;
            }
        }
    }
    return smallest && confirm_whole(*smallest, precisions, fused, element_cost);
}

} // namespace

Confirmation confirm_oracle(const Case& spec, PreciseOracle& oracle,
                            std::span<const Precision> precisions, bool fused) {
    if (confirm_whole(oracle, precisions, fused, whole_case_cost)) {
        return {.whole = true};
    }
    // The 50-digit work is serial, so it runs beside the oracle's.
    Confirmation confirmation;
    run_beside([&] { oracle.prepare(precisions, fused); },
               [&] {
                   const bool shrank = confirm_shrunken(spec, oracle.call(), precisions, fused);
                   confirmation.samples = define_samples(spec, oracle, std::ssize(precisions),
                                                         shrank ? sample_cost : element_cost / 16);
               });
    return confirmation;
}

void confirm_samples(const Confirmation& confirmation, const PreciseOracle& oracle,
                     const Truth& truth) {
    for (const Confirmation::Sample& sample : confirmation.samples) {
        if (sample.tensor == truth.slot.name) {
            require_agreement(oracle.call(), oracle.frame_with_draws(), truth, sample.position,
                              sample.defined);
        }
    }
}

bool all_finite(const Frame& frame) {
    for (const Tensors* tensors : {&frame.inputs, &frame.grad_outputs, &frame.directions}) {
        for (const Tensor& tensor : *tensors) {
            const std::vector<double> values = tensor ? tensor.values() : std::vector<double>();
            if (!std::all_of(values.begin(), values.end(), is_finite)) {
                return false;
            }
        }
    }
    return true;
}

std::vector<Index> possibly_finite(const PreciseOracle& oracle, const Truth& truth,
                                   std::vector<Index> positions) {
    const Frame frame = oracle.frame_with_draws();
    const Index others = std::min<Index>(std::ssize(positions) - 1, 64);
    std::set<Index> undefined;
    for (Index k = 0; k <= others; ++k) {
        const Index position = positions[k == 0 ? 0 : k * (std::ssize(positions) - 1) / others];
        const auto defined = define_element(oracle.call(), frame, truth.slot, position,
                                            k == 0 ? element_cost : element_cost / others);
        if (k == 0 && !(defined && is_finite(defined->high))) {
            return {};
        }
        if (defined && !is_finite(defined->high)) {
            undefined.insert(position);
        }
    }
    std::erase_if(positions, [&](Index position) { return undefined.contains(position); });
    return positions;
}

bool confirm_element(const PreciseOracle& oracle, const Truth& truth, Index position) {
    const Frame frame = oracle.frame_with_draws();
    const auto defined = define_element(oracle.call(), frame, truth.slot, position, element_cost);
    if (defined) {
        require_agreement(oracle.call(), frame, truth, position, *defined);
    }
    return defined.has_value();
}

} // namespace gradcheck
