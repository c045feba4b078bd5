#include "checker/oracle/shadow/footprint.hpp"

#include "checker/oracle/shadow/ancestry.hpp"
#include "checker/oracle/shadow/ensemble.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

/// As Operation lists them.
int gauges_of(Operation operation) {
    switch (operation) {
    case Operation::product: return 3;
    case Operation::sum:
    case Operation::accumulating:
    case Operation::opaque: return 2;
    case Operation::wave:
    case Operation::recomputed:
    case Operation::restated: return 1;
    default: return 0;
    }
}

/// By value, the step after which it is freed.
std::vector<std::size_t> last_reads(const Trace& trace) {
    std::vector<std::size_t> last(trace.values.size(), trace.steps.size());
    for (std::size_t s = 0; s < trace.steps.size(); ++s) {
        for (const Trace::Read& read : trace.steps[s].reads) {
            last[read.value] = s;
        }
    }
    for (const std::size_t result : trace.results) {
        last[result] = trace.steps.size();
    }
    return last;
}

/// In bytes.
struct Demand {
    double of_shadow = 0; ///< The most that one run holds at once.
    double of_truth = 0;
    double kept = 0; ///< The truth's gauges and choices.
};

Demand demand_of(const Trace& trace, std::span<const Ancestry> ancestry) {
    const double width = trace.has_complex_values ? 2 * sizeof(double) : sizeof(double);
    const std::vector<std::size_t> last = last_reads(trace);
    std::vector<double> freed_after(trace.steps.size() + 1);
    Demand found;
    double alive = 0;
    for (std::size_t s = 0; s < trace.steps.size(); ++s) {
        const Trace::Step& step = trace.steps[s];
        double operands = 0;
        double results = 0;
        for (const Trace::Read& read : step.reads) {
            operands += width * static_cast<double>(read.size);
        }
        for (const std::size_t value : step.results) {
            const double bytes = width * static_cast<double>(trace.values[value].size);
            results += bytes;
            freed_after[last[value]] += bytes;
            found.kept += ancestry[value].is_choice ? bytes : 0;
        }
        const int gauges = gauges_of(step.operation);
        found.kept += gauges * results;
        alive += results;
        const double held = alive + width * static_cast<double>(step.scratch);
        // A shadow may round a copy of each operand, and a gauge runs the step on changed copies.
        const double copies = step.operation == Operation::opaque ? 5 : gauges > 0 ? 2 : 0;
        found.of_shadow = std::max(found.of_shadow, held + operands);
        found.of_truth = std::max(found.of_truth, held + copies * (operands + results));
        alive -= freed_after[s];
    }
    return found;
}

} // namespace

Footprint footprint_of(const Trace& trace, const Call& call) {
    const Demand arrays = demand_of(trace, ancestry_of(trace, call));
    double results = 0;
    for (const Slot& slot : slots(call)) {
        results += static_cast<double>(element_count(slot.shape) * sizeof(double));
    }
    // The run's own results, their new sums of squares, and the two planes of a budget.
    const double further_run = arrays.of_shadow + 4 * results;
    // The truth, the sums over 4, 8 and 16 shadows, and an earlier budget.
    const double held = 6 * results + std::min(bytes_of_kept_shadows, 16 * results);
    return {arrays.kept + std::max(results + arrays.of_truth, held + further_run), further_run};
}

} // namespace gradcheck::shadowing
