#include "checker/examine/trial.hpp"

#include "base/core/random.hpp"
#include "checker/examine/exact_probes.hpp"
#include "checker/verdict/rules.hpp"

#include <algorithm>
#include <unordered_set>

namespace gradcheck {
namespace {

/// Whether half of a sample of its values are repeats.
bool has_few_values(const Tensor& tensor) {
    const Index samples = is_floating(tensor.dtype()) ? std::min<Index>(tensor.size(), 128) : 0;
    std::unordered_set<double> values;
    for (Index i = 0; i < samples; ++i) {
        values.insert(tensor.at(i * tensor.size() / samples));
    }
    return 2 * std::ssize(values) < samples;
}

Shortfall shortfall_of(const Record& found, const Slot& slot) {
    Shortfall most;
    for (const Evidence& it : found) {
        if (it.tensor == slot.name && it.ranking && !it.ranking->worst.empty()) {
            most.share = std::max(most.share, static_cast<double>(it.ranking->failed) /
                                                  static_cast<double>(element_count(slot.shape)));
            most.worst = std::max(most.worst, it.ranking->worst[0].budget_used);
        }
    }
    return most;
}

void drop_those_about(std::span<const Slot> slots, Record& found) {
    std::erase_if(found, [slots](const Evidence& it) {
        return std::ranges::count(slots, it.tensor, &Slot::name) > 0;
    });
}

} // namespace

std::vector<Slot> judged_slots(const Call& call) {
    std::vector<Slot> judged = slots(call);
    std::erase_if(judged, [&](const Slot& slot) {
        switch (call.mode) {
        case Mode::fwd: return slot.kind != Slot::Kind::output && slot.kind != Slot::Kind::jvp;
        case Mode::fwd_over_rev: return slot.kind != Slot::Kind::grad2;
        case Mode::gradient: return slot.order < 2;
        default: return false;
        }
    });
    return judged;
}

Trial::Trial(const Case& spec, const Call& call, const MakeOracle& make_oracle, std::uint64_t seed,
             int draw)
    : spec_(&spec), draw_(draw),
      stream_(substream(
          substream(substream(substream(stable_hash(spec.id), spec.seed), seed), draw), "probes")),
      data_(draw_data(spec, call, seed, draw)), make_oracle_(make_oracle),
      oracle_(make_oracle(call)) {}

Trial::Trial(const Trial& other, const Call& call, Data data)
    : spec_(other.spec_), draw_(other.draw_), stream_(other.stream_), data_(std::move(data)),
      make_oracle_(other.make_oracle_), oracle_(make_oracle_(call)) {}

Trial Trial::varied(const Call& call, Data data) const { return {*this, call, std::move(data)}; }

Sums Trial::sums_of(const Acceptable& tensor, DType working) const {
    const Lineage& lineage = tensor.bounds.lineage();
    const bool repetitive = lineage.fewest_sums > 0 && !data_.independent.at(tensor.slot.order) &&
                            std::ranges::any_of(tensors_read(data_.frame, 2), has_few_values);
    return {lineage.longest_sum, repetitive ? 0 : lineage.fewest_sums,
            stays_exact_on_signs(lineage, working)};
}

Record Trial::apply(const Question& question, int order, std::span<const Slot> open) const {
    Expectation expected = oracle_->expect(question, order);
    Frame got = question.run;
    std::vector<Slot> settled;
    for (const Acceptable& tensor : expected.tensors) {
        if (got[tensor.slot] && std::ranges::count(open, tensor.slot.name, &Slot::name) == 0) {
            settled.push_back(tensor.slot);
            // Tied inputs are right only together, so their gradients all stay in view.
            if (!expected.ties) {
                place_of(tensor.slot, question.call, got) = {};
            }
        }
    }
    Record found = apply_rules(expected, got, substream(stream_, order));
    for (const Acceptable& tensor : expected.tensors) {
        for (Evidence& it : found) {
            if (it.kind == Evidence::Kind::fault && it.tensor == tensor.slot.name && it.ranking &&
                !it.ranking->worst.empty()) {
                it.message +=
                    oracle_->confirm(tensor, ravel(it.ranking->worst[0].index, tensor.slot.shape));
            }
        }
        if (got[tensor.slot]) {
            found.push_back({.tensor = tensor.slot.name,
                             .sums = sums_of(tensor, question.call.dtype),
                             .precision = tensor.precision});
        }
    }
    std::erase_if(found, [&](const Evidence& it) {
        return it.rule != Rule::tie && std::ranges::count(settled, it.tensor, &Slot::name) > 0;
    });
    return found;
}

Record Trial::judge_pass(Question question, int order, std::vector<Slot> open) const {
    Record settled;
    for (int next = question.effort;; question.effort = next) {
        Record found = apply(question, order, open);
        std::erase_if(open, [&](const Slot& slot) {
            const auto wanted = has_fault(found, slot.name)
                                    ? oracle_->greater_effort(question, shortfall_of(found, slot))
                                    : std::nullopt;
            next = std::max(next, wanted.value_or(0));
            return !wanted;
        });
        drop_those_about(open, found);
        append(settled, std::move(found));
        if (open.empty()) {
            return settled;
        }
    }
}

Record Trial::judge_by_tiers(Question question, int order, std::vector<Slot> open) const {
    const Precision& limit = question.standard.precisions[order];
    const bool has_tiers = !limit.tolerance && is_wider(limit.accumulator, question.call.dtype) &&
                           is_wider(DType::fp32, question.call.dtype);
    Record settled;
    for (const Tier tier : {Tier::strict, Tier::saved, Tier::eager, Tier::split}) {
        const bool is_last = !has_tiers || tier == limit.tier;
        question.tier = is_last ? std::nullopt : std::optional(tier);
        Record found = judge_pass(question, order, open);
        std::erase_if(open,
                      [&](const Slot& slot) { return is_last || !has_fault(found, slot.name); });
        drop_those_about(open, found);
        for (Evidence& it : found) {
            if (it.precision) {
                it.precision = limit;
                it.tier_needed = has_tiers ? std::optional(tier) : std::nullopt;
            }
        }
        append(settled, std::move(found));
        if (open.empty()) {
            break;
        }
    }
    if (const std::string caveat = oracle_->caveat(); !caveat.empty()) {
        for (Evidence& it : settled) {
            if (it.kind == Evidence::Kind::fault) {
                it.kind = Evidence::Kind::doubt;
                it.message += ", but " + caveat;
            }
        }
    }
    return settled;
}

Record Trial::judge(const Execution& run, const Call& call, const Standard& standard,
                    Device* device, bool keeps) const {
    const Call ran = up_to_order(call, run.order);
    Question asked = question(ran, standard, device, run.frame);
    asked.once = !keeps;
    std::vector<Slot> judged = judged_slots(ran);
    Record record;
    for (int order = 0; order <= run.order; ++order) {
        std::vector<Slot> open = judged;
        std::erase_if(open, [order](const Slot& slot) { return slot.order != order; });
        append(record, oracle_->finds_tier() ? judge_by_tiers(asked, order, std::move(open))
                                             : judge_pass(asked, order, std::move(open)));
        if (!keeps && !has_fault(record)) {
            oracle_->forget(order);
        }
    }
    std::erase_if(judged, [&](const Slot& slot) { return !run.frame[slot]; });
    append(record, memory_rule(run.violations, judged));
    for (Evidence& it : record) {
        it.draw = draw_;
    }
    return record;
}

} // namespace gradcheck
