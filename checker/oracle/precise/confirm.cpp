#include "checker/oracle/precise/confirm.hpp"

#include "base/core/parallel.hpp"
#include "base/core/random.hpp"
#include "checker/data/smaller_case.hpp"
#include "checker/oracle/precise/definition.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

using Problem = Evaluation::Problem;

// In the operations that Tape::cost counts, of about a microsecond each: a check may spend some
// milliseconds here, and a failure a few seconds.
constexpr Index whole_case_cost = 20'000;
constexpr Index shrunken_case_cost = 6'000;
constexpr Index sample_cost = 3'000;
constexpr Index element_cost = 3'000'000;

/// The two may differ by a thousandth of the budget. Where the definition has no finite value, as
/// at the edge of a domain, the kernels state the limit. They may multiply by zero an infinity that
/// the definition skips: one in the data, or one that arises inside a graph.
void require_agreement(const Call& call, const Frame& frame, const Acceptable& truth, Index i,
                       DoubleDouble defined) {
    const Bounds expected = truth.bounds.part(i, 1);
    const auto at = [](std::span<const double> plane) { return entry(plane, 0); };
    const DoubleDouble computed{at(expected.value), at(expected.low)};
    const double allowed =
        budget({at(expected.worst), at(expected.variance)}, expected.statistical) / 1024 +
        at(expected.slack) +
        0x1p-20 * format_of(call.dtype).unit_roundoff * std::abs(defined.high) +
        format_of(call.dtype).smallest_normal / 1024 + 0x1p-1022;
    if (!is_finite(defined.high) || std::abs((computed - defined).high) <= allowed ||
        (!is_finite(computed.high) &&
         (defined.high == 0 || !all_finite(frame) || expected.lineage.staged))) {
        return;
    }
    throw OracleFault(fmt::format(
        "the analytic kernels of {} give {} for {}{} of {}, but its definition gives {}", call.op,
        computed.high, truth.slot.name, to_string(unravel(i, truth.slot.shape)),
        to_string(truth.slot.shape), defined.high));
}

bool confirm_whole(const Problem& problem, int order, const TensorsOf& tensors, Index most) {
    const Frame frame = problem.frame_with_draws();
    if (!definition_cost(problem.call, frame, most)) {
        return false;
    }
    std::vector<Acceptable> truths;
    for (int pass = 0; pass <= order; ++pass) {
        std::ranges::move(tensors(pass), std::back_inserter(truths));
    }
    Definition definition(problem.call, frame);
    definition.evaluate_all();
    for (const Acceptable& truth : truths) {
        for (Index i = 0; i < element_count(truth.slot.shape); ++i) {
            require_agreement(problem.call, frame, truth, i, definition.element(truth.slot, i));
        }
    }
    return true;
}

/// Of each tensor, the last element, where a tile's tail is, and one at random.
std::vector<Confirmation::Sample> define_samples(const Case& spec, const Problem& problem,
                                                 int order, Index most) {
    const Frame frame = problem.frame_with_draws();
    std::vector<Confirmation::Sample> samples;
    const auto add = [&](const Slot& slot, Index position) {
        const auto defined = define_element(problem.call, frame, slot, position, most);
        if (defined) {
            samples.push_back({slot.name, position, *defined});
        }
        return defined.has_value();
    };
    for (const Slot& slot : slots(problem.call)) {
        const Index size = element_count(slot.shape);
        if (slot.order <= order && size > 0 && add(slot, size - 1)) {
            const std::uint64_t bits = random_bits(substream(stable_hash(spec.id), slot.name), 0);
            add(slot, static_cast<Index>(bits % size));
        }
    }
    return samples;
}

bool confirm_shrunken(const Case& spec, const Call& original, const Standard& standard, int order) {
    std::shared_ptr<const Problem> smallest;
    const auto tensors = [&](int pass) {
        const Evaluation evaluation(smallest, pass, standard, 0);
        // The shortcut is what a large case takes, so it is what has to be confirmed.
        const auto both = pass < 2 && order > 0 ? evaluation.run_with_gradients() : std::nullopt;
        return both ? both->at(pass) : evaluation.run();
    };
    for (auto smaller = smaller_case(spec, original.dtype); smaller;
         smaller = smaller_case(*smaller, original.dtype)) {
        smaller->order = original.order;
        const Call call = resolve(*smaller, original.dtype);
        Index elements = element_count(call.outputs[0].shape);
        for (const Operand& input : call.inputs) {
            elements += element_count(input.shape);
        }
        if (elements <= whole_case_cost) {
            smallest = std::make_shared<const Problem>(
                Problem{call, draw_data(*smaller, call, 0), sample_draws(call, 0)});
            if (confirm_whole(*smallest, order, tensors, shrunken_case_cost)) {
                return true;
            }
        }
    }
    return smallest && confirm_whole(*smallest, order, tensors, element_cost);
}

} // namespace

Confirmation confirm_kernels(const Case& spec, const Problem& problem, const Standard& standard,
                             int order, const TensorsOf& tensors) {
    if (confirm_whole(problem, order, tensors, whole_case_cost)) {
        return {.whole = true};
    }
    Confirmation confirmation;
    run_beside([&] { tensors(0); },
               [&] {
                   const bool shrank = confirm_shrunken(spec, problem.call, standard, order);
                   confirmation.samples = define_samples(spec, problem, order,
                                                         shrank ? sample_cost : element_cost / 16);
               });
    return confirmation;
}

void confirm_samples(const Confirmation& confirmation, const Problem& problem,
                     const Acceptable& tensor) {
    for (const Confirmation::Sample& sample : confirmation.samples) {
        if (sample.tensor == tensor.slot.name) {
            require_agreement(problem.call, problem.frame_with_draws(), tensor, sample.position,
                              sample.defined);
        }
    }
}

bool confirm_element(const Problem& problem, const Acceptable& tensor, Index position) {
    const Frame frame = problem.frame_with_draws();
    const auto defined = define_element(problem.call, frame, tensor.slot, position, element_cost);
    if (defined) {
        require_agreement(problem.call, frame, tensor, position, *defined);
    }
    return defined.has_value();
}

std::vector<std::optional<double>> define_some(const Problem& problem, const Slot& slot,
                                               std::span<const Index> positions) {
    const Frame frame = problem.frame_with_draws();
    const Index others = std::min<Index>(std::ssize(positions) - 1, 64);
    std::vector<std::optional<double>> values(positions.size());
    for (Index k = 0; k <= others; ++k) {
        const Index n = k == 0 ? 0 : k * (std::ssize(positions) - 1) / others;
        if (const auto defined = define_element(problem.call, frame, slot, positions[n],
                                                k == 0 ? element_cost : element_cost / others)) {
            values[n] = defined->high;
        }
    }
    return values;
}

bool all_finite(const Frame& frame) {
    return std::ranges::all_of(tensors_read(frame, 2), [](const Tensor& tensor) {
        return std::ranges::all_of(tensor.values(), is_finite);
    });
}

} // namespace gradcheck
