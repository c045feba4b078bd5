#include "reports/baseline.hpp"

#include "base/core/text.hpp"
#include "reports/accuracy.hpp"
#include "reports/blunting.hpp"
#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace gradcheck::reports {
namespace {

using enum Change::Kind;

bool is_failure(Status status) { return status == Status::fail || status == Status::crash; }
bool is_right(Status status) { return status == Status::pass || status == Status::xpass; }

const TensorResult* find_tensor(const Result& result, const std::string& name) {
    const auto found = std::find_if(result.tensors.begin(), result.tensors.end(),
                                    [&](const TensorResult& it) { return it.name == name; });
    return found == result.tensors.end() ? nullptr : &*found;
}

/// In a report that does not give it, a tensor has its result's.
DType dtype_of(const TensorResult& tensor, const Result& result) {
    return tensor.dtype.value_or(result.dtype.value_or(DType::fp64));
}

/// Whether the derived budget under `after` allows anything that `before` does not.
bool allows_more(const Precision& before, const Precision& after) {
    const auto bits = [](int operand_bits) { return operand_bits == 0 ? 64 : operand_bits; };
    const auto truncation = [](int every) { return every == 0 ? 0.0 : 1.0 / every; };
    return after.tier > before.tier ||
           format_of(after.accumulator).bits < format_of(before.accumulator).bits ||
           truncation(after.truncate_every) > truncation(before.truncate_every) ||
           bits(after.operand_bits) < bits(before.operand_bits) ||
           (after.tensor_cores != before.tensor_cores && after.tensor_cores != TensorCores::none &&
            before.tensor_cores != TensorCores::any_gpu) ||
           (after.fast_math && !before.fast_math) ||
           (after.flush_to_zero && !before.flush_to_zero) ||
           (after.flush_inputs && !before.flush_inputs) ||
           after.library_error > before.library_error ||
           (before.exact_probes && !after.exact_probes) || after.kinks < before.kinks ||
           (before.fp8_overflow != Overflow::either && after.fp8_overflow != before.fp8_overflow);
}

bool is_looser(const TensorResult& before, const TensorResult& after) {
    const auto& old_plain = before.precision.tolerance;
    const auto& new_plain = after.precision.tolerance;
    if (old_plain && new_plain) {
        return new_plain->atol > old_plain->atol || new_plain->rtol > old_plain->rtol ||
               new_plain->ulp > old_plain->ulp;
    }
    if (old_plain) { // Only their effect can be compared.
        return after.sensitivity.value_or(0) > before.sensitivity.value_or(HUGE_VAL);
    }
    // A plain tolerance gives up the derived budget's other rules, whatever its size.
    return new_plain || allows_more(before.precision, after.precision);
}

/// The changes of one result. Tensors that changed in the same way share a remark.
class Remarks {
  public:
    void add(Change::Kind kind, const std::string& remark, const std::string& tensor = {}) {
        auto& tensors = remarks_[kind][remark];
        if (!tensor.empty()) {
            tensors.push_back(tensor);
        }
    }

    /// Of several tensors' changes in accuracy, only the largest is told in figures.
    void add_accuracy(Change::Kind kind, double factor, const TensorResult& before,
                      const TensorResult& after) {
        auto& remarks = remarks_[kind];
        std::vector<std::string> tensors =
            remarks.empty() ? std::vector<std::string>{} : remarks.begin()->second;
        tensors.push_back(after.name);
        if (factor > largest_factor_[kind]) {
            largest_factor_[kind] = factor;
            const std::string tiers =
                before.tier_needed && after.tier_needed && before.tier_needed != after.tier_needed
                    ? fmt::format(", tier {} to {}", name(*before.tier_needed),
                                  name(*after.tier_needed))
                    : "";
            remarks = {{fmt::format("error up to {:.3g} times {} (relative RMS {:.2g} to {:.2g}{})",
                                    factor, kind == worse ? "larger" : "smaller",
                                    before.rms_relative, after.rms_relative, tiers),
                        {}}};
        }
        remarks.begin()->second = tensors;
    }

    void append_to(std::vector<Change>& changes, const Result& result) const {
        for (const auto& [kind, remarks] : remarks_) {
            std::vector<std::string> parts;
            for (const auto& [remark, tensors] : remarks) {
                parts.push_back(tensors.empty() ? remark : join(tensors) + ": " + remark);
            }
            changes.push_back(
                {kind, result.case_id, result.op, result.device, result.dtype, join(parts, "; ")});
        }
    }

  private:
    std::map<Change::Kind, std::map<std::string, std::vector<std::string>>> remarks_;
    std::map<Change::Kind, double> largest_factor_;
};

std::string transition(Status before, Status after, const std::string& why) {
    return fmt::format("was {}, now {}{}", name(before), name(after),
                       why.empty() || after == Status::pass ? "" : " (" + why + ")");
}

void compare_accuracy(const TensorResult& before, const TensorResult& after, DType dtype,
                      Remarks& remarks) {
    if (const auto growth = material_growth(before, after, dtype)) {
        remarks.add_accuracy(worse, *growth, before, after);
    } else if (const auto decline = material_decline(before, after, dtype)) {
        remarks.add_accuracy(better, *decline, before, after);
    }
}

/// Two judgements of one tensor. `dtype` is the working one.
void compare_judged(const TensorResult& before, const TensorResult& after, DType dtype,
                    Remarks& remarks) {
    if (after.oracle != before.oracle &&
        (before.oracle == name(Oracle::precise) || after.oracle == name(Oracle::fd))) {
        remarks.add(lost, fmt::format("a weaker oracle, {}", after.oracle), after.name);
    } else if (is_looser(before, after)) {
        remarks.add(lost,
                    fmt::format("a looser policy, from {} to {}",
                                policy_in_words(before.precision, dtype),
                                policy_in_words(after.precision, dtype)),
                    after.name);
    }
    if (before.status == Status::pass && after.status == Status::pass) {
        compare_accuracy(before, after, after.dtype.value_or(dtype), remarks);
    } else if (before.status == Status::pass && after.status != Status::pass) {
        remarks.add(broken, transition(before.status, after.status, after.message), after.name);
    }
}

/// A run to order 2 has any third order too.
bool is_above(const TensorResult& tensor, int order) { return std::min(tensor.order, 2) > order; }

void compare_tensors(const Result& before, const Result& after, int order, Remarks& remarks) {
    for (const TensorResult& old_tensor : before.tensors) {
        if (is_unchecked(old_tensor.status) || is_above(old_tensor, order)) {
            continue;
        }
        const TensorResult* new_tensor = find_tensor(after, old_tensor.name);
        if (new_tensor == nullptr) {
            remarks.add(lost, "no longer asked for", old_tensor.name);
        } else if (is_unchecked(new_tensor->status)) {
            remarks.add(lost,
                        transition(old_tensor.status, new_tensor->status, new_tensor->message),
                        old_tensor.name);
        } else if (const DType was = dtype_of(old_tensor, before),
                   is = dtype_of(*new_tensor, after);
                   was != is) {
            remarks.add(lost, fmt::format("another dtype, from {} to {}", name(was), name(is)),
                        old_tensor.name);
        } else {
            compare_judged(old_tensor, *new_tensor, after.dtype.value_or(DType::fp64), remarks);
            if (old_tensor.status == Status::pass && new_tensor->status == Status::pass &&
                !is_looser(old_tensor, *new_tensor)) {
                if (const auto loss = blunting(before, old_tensor, after, *new_tensor)) {
                    remarks.add(lost, *loss, old_tensor.name);
                }
            }
        }
    }
    for (const TensorResult& new_tensor : after.tensors) {
        const TensorResult* old_tensor = find_tensor(before, new_tensor.name);
        if (new_tensor.status == Status::pass &&
            (old_tensor == nullptr || is_unchecked(old_tensor->status))) {
            remarks.add(added, "pass", new_tensor.name);
        }
    }
}

/// An entry of `not_checked` names a run and then, in brackets, why it was left out.
void compare_refusals(const Result& before, const Result& after, Remarks& remarks) {
    for (const std::string& what : after.not_checked) {
        const std::size_t reason = what.find(" (the device refused");
        const auto is_same_run = [&](const std::string& old) {
            return old.starts_with(what.substr(0, reason));
        };
        if (reason != std::string::npos && before.status == Status::pass &&
            std::ranges::none_of(before.not_checked, is_same_run)) {
            remarks.add(lost, "no longer checked: " + what);
        }
    }
}

/// `order` is the highest that the newer run was asked for.
Remarks compare_results(const Result& before, const Result& after, int order) {
    Remarks remarks;
    const std::string step = transition(before.status, after.status, after.message);
    const bool whole = std::all_of(before.tensors.begin(), before.tensors.end(),
                                   [&](const TensorResult& it) { return !is_above(it, order); });
    if ((is_failure(after.status) && !is_failure(before.status)) ||
        (is_right(before.status) && after.status == Status::xfail) ||
        (after.status == Status::crash && before.status == Status::fail)) {
        remarks.add(broken, step);
    } else if ((after.status == Status::unsupported && before.status != Status::unsupported &&
                (before.status != Status::inconclusive || before.tensors.empty())) ||
               (is_unchecked(after.status) && !is_unchecked(before.status) &&
                after.tensors.empty())) {
        remarks.add(lost, step);
    } else {
        compare_tensors(before, after, order, remarks);
        compare_refusals(before, after, remarks);
        if (before.status == Status::pass && after.status == Status::inconclusive) {
            remarks.add(lost, transition(before.status, after.status, ""));
        }
        if (whole && is_right(after.status) && !is_right(before.status) &&
            !is_unchecked(before.status)) {
            remarks.add(fixed, step);
        }
    }
    return remarks;
}

bool leaves_out(const Run& run, const Result& result) {
    const bool only_recorded = run.devices.size() == 1 && run.devices[0].name == recorded_device;
    const bool above_order =
        !result.tensors.empty() &&
        std::all_of(result.tensors.begin(), result.tensors.end(),
                    [&](const TensorResult& it) { return is_above(it, run.selection.order); });
    return !run.selection.takes_case(result.case_id, result.tags) ||
           !run.selection.takes_dtype(result.dtype) || above_order ||
           (run.shard && !run.shard->holds(result.case_id)) ||
           (only_recorded && result.device != recorded_device);
}

} // namespace

void require_comparable(const Report& report, const std::string& file) {
    if (!report.incomplete.empty()) {
        throw Error(
            printable(fmt::format("{}: the report is incomplete ({}), and no gate accepts that",
                                  file, report.incomplete)));
    }
    if (std::any_of(report.results.begin(), report.results.end(),
                    [](const Result& result) { return result.checker_error; })) {
        throw Error(printable(file) + ": the report holds an error of the checker itself");
    }
}

void require_baseline(const Report& report, const std::string& file, std::optional<Shard> shard) {
    require_comparable(report, file);
    const auto own_shard = shard_of(report);
    if (own_shard && own_shard != shard) {
        throw Error(fmt::format("{}: the baseline is only shard {}; merge the shards with "
                                "'gradcheck report' first",
                                printable(file), to_string(*own_shard)));
    }
    if (!own_shard && report.results.empty()) {
        throw Error(printable(file) + ": the baseline has no results");
    }
}

Comparison compare(const Report& baseline, const std::string& baseline_file, const Report& current,
                   LeftOut left_out) {
    const bool excusing = left_out == LeftOut::is_excused && !current.runs.empty();
    int order = excusing ? 0 : 2;
    for (const Run& run : current.runs) {
        order = std::max(order, run.selection.order);
    }
    std::map<ResultKey, const PackedResult*> unmatched;
    for (const PackedResult& result : current.results.packed) {
        unmatched.emplace(key_of(result.unpack()), &result);
    }

    Comparison comparison{.file = baseline_file};
    const auto note = [&](Change::Kind kind, const Result& result, std::string message) {
        comparison.changes.push_back(
            {kind, result.case_id, result.op, result.device, result.dtype, std::move(message)});
    };
    for (const Result& before : baseline.results) {
        if (const auto match = unmatched.extract(key_of(before))) {
            ++comparison.compared;
            compare_results(before, match.mapped()->unpack(), order)
                .append_to(comparison.changes, before);
        } else if (before.status != Status::unsupported &&
                   !(excusing &&
                     std::all_of(current.runs.begin(), current.runs.end(),
                                 [&](const Run& run) { return leaves_out(run, before); }))) {
            note(lost, before, fmt::format("was {}, now removed", name(before.status)));
        }
    }
    for (const auto& [key, packed] : unmatched) {
        if (const Result result = packed->unpack(); !is_unchecked(result.status)) {
            note(is_failure(result.status) ? broken : added, result,
                 fmt::format("new, {}", name(result.status)));
        }
    }
    sort_changes(comparison);
    return comparison;
}

bool covers(const Report& current, const Report& baseline) {
    return shard_of(current) == shard_of(baseline) &&
           !compare(baseline, "", current, LeftOut::is_lost).trips();
}

void sort_changes(Comparison& comparison) {
    std::sort(comparison.changes.begin(), comparison.changes.end(),
              [](const Change& a, const Change& b) {
                  return a.kind != b.kind ? a.kind < b.kind : key_of(a) < key_of(b);
              });
}

} // namespace gradcheck::reports
