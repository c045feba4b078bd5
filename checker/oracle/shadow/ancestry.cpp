#include "checker/oracle/shadow/ancestry.hpp"

#include "base/core/dtype_table.hpp"

#include <algorithm>
#include <ranges>

namespace gradcheck::shadowing {
namespace {

void trace_uses(const Trace& trace, const Call& call, std::vector<Ancestry>& found) {
    for (Ancestry& value : found) {
        value.pass = call.order;
    }
    const std::vector<Slot> all = slots(call);
    for (std::size_t n = 0; n < trace.results.size(); ++n) {
        int& pass = found[trace.results[n]].pass;
        pass = std::min(pass, all[n].order);
    }
    for (const Trace::Step& step : std::views::reverse(trace.steps)) {
        int pass = call.order;
        bool summed = step.operation == Operation::sum;
        for (const std::size_t result : step.results) {
            pass = std::min(pass, found[result].pass);
            summed = summed || (is_move(step.operation) && found[result].is_summed);
        }
        for (const std::size_t result : step.results) {
            found[result].pass = pass;
        }
        for (const Trace::Read& read : step.reads) {
            found[read.value].pass = std::min(found[read.value].pass, pass);
            found[read.value].is_summed = found[read.value].is_summed || summed;
        }
    }
}

void trace_sources(const Trace& trace, const Call& call, std::vector<Ancestry>& found) {
    for (std::size_t v = 0; v < found.size(); ++v) {
        const Trace::Value& value = trace.values[v];
        if (value.dtype && value.source != Trace::Source::computed) {
            found[v].varies = value.source != Trace::Source::constant;
            found[v].linear = found[v].trained = value.source == Trace::Source::upstream;
            found[v].stored = !found[v].varies || !is_wider(*value.dtype, call.dtype);
            found[v].narrow = is_wider(DType::fp32, *value.dtype);
            found[v].origin = origin_of(*value.dtype);
        }
    }
    // With no derivatives, nothing tells a weight from a table of positions.
    for (std::size_t i = 0; i < trace.inputs.size(); ++i) {
        found[trace.inputs[i]].trained = call.order == 0 || call.inputs[i].differentiated;
    }
}

void inherit(const Trace& trace, const Trace::Step& step, std::vector<Ancestry>& found) {
    Ancestry all;
    bool reads_floats = false;
    bool reads_product = false;
    int computed = 0;
    for (const Trace::Read& read : step.reads) {
        if (const Ancestry& from = found[read.value]; trace.values[read.value].dtype) {
            reads_floats = true;
            reads_product = reads_product || from.is_product;
            computed += from.given ? 0 : 1;
            all.born = std::max(all.born, from.born);
            all.varies = all.varies || from.varies;
            all.trained = all.trained || from.trained;
            all.linear = all.linear || from.linear;
            all.narrow = all.narrow || from.narrow;
            all.stored = all.stored && from.stored;
        }
    }
    const bool moves = is_move(step.operation) || step.operation == Operation::made;
    all.step = &step;
    all.given = moves && computed == 0;
    all.stored = moves && all.stored;
    all.is_product =
        step.operation == Operation::product
            ? all.trained || all.narrow
            : reads_product && (moves || (step.operation == Operation::add && computed == 1));
    for (const std::size_t result : step.results) {
        const std::optional<DType> dtype = trace.values[result].dtype;
        Ancestry own = all;
        own.pass = found[result].pass;
        own.is_summed = found[result].is_summed;
        own.born = moves ? all.born : own.pass;
        own.narrow = all.narrow || all.is_product || is_16_bit(dtype);
        own.is_choice = reads_floats && (!dtype || step.operation == Operation::choice);
        found[result] = own;
    }
}

/// Follows `inherit`.
void trace_cores(const Trace& trace, const Trace::Step& step, std::vector<Ancestry>& found) {
    std::vector<Trace::Read> reads;
    std::ranges::copy_if(step.reads, std::back_inserter(reads), [&](const Trace::Read& it) {
        return trace.values[it.value].dtype.has_value();
    });
    Origin narrowest = Origin::wide;
    Origin widest = Origin::fp8;
    for (const Trace::Read& read : reads) {
        narrowest = std::max(narrowest, found[read.value].origin);
        widest = std::min(widest, found[read.value].origin);
    }
    for (const std::size_t result : step.results) {
        Ancestry& own = found[result];
        own.origin = std::max(is_sum(step.operation) ? Origin::wide : narrowest,
                              origin_of(trace.values[result].dtype.value_or(DType::fp64)));
        const auto spread = std::ranges::count_if(
            reads, [&](const Trace::Read& it) { return it.size < trace.values[result].size; });
        const auto vectors = std::ranges::count_if(
            reads, [&](const Trace::Read& it) { return it.size > 1 && found[it.value].varies; });
        if (step.operation == Operation::product ||
            (step.operation == Operation::multiply && vectors == 2 &&
             spread >= (own.is_summed ? 1 : 2))) {
            own.may_use_cores = true;
            own.factors = widest;
        } else if (step.operation == Operation::sum && reads.size() == 1) {
            const Ancestry& terms = found[reads[0].value];
            own.may_use_cores = terms.may_use_cores && terms.step->operation == Operation::multiply;
            own.factors = terms.factors;
        }
    }
}

} // namespace

std::vector<Ancestry> ancestry_of(const Trace& trace, const Call& call) {
    std::vector<Ancestry> found(trace.values.size());
    trace_uses(trace, call, found);
    trace_sources(trace, call, found);
    for (const Trace::Step& step : trace.steps) {
        inherit(trace, step, found);
        trace_cores(trace, step, found);
    }
    return found;
}

std::vector<bool> rearranged_by(const Trace& trace, std::vector<bool> marked) {
    for (const Trace::Step& step : std::views::reverse(trace.steps)) {
        if (is_move(step.operation) &&
            std::ranges::any_of(step.results, [&](std::size_t v) { return marked[v]; })) {
            for (const Trace::Read& read : step.reads) {
                marked[read.value] = marked[read.value] || trace.values[read.value].dtype;
            }
        }
    }
    return marked;
}

} // namespace gradcheck::shadowing
