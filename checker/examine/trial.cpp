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

} // namespace

Trial::Trial(const Case& spec, const Call& call, const MakeOracle& make_oracle, std::uint64_t seed,
             int draw)
    : spec_(&spec), draw_(draw),
      stream_(substream(
          substream(substream(substream(stable_hash(spec.id), spec.seed), seed), draw), "probes")),
      data_(draw_data(spec, call, seed, draw)), oracle_(make_oracle(call)) {}

Sums Trial::sums_of(const Acceptable& tensor, DType working) const {
    const Lineage& lineage = tensor.lineage;
    const bool repetitive = lineage.fewest_sums > 0 && !data_.independent.at(tensor.slot.order) &&
                            std::ranges::any_of(tensors_read(data_.frame, 2), has_few_values);
    return {lineage.longest_sum, repetitive ? 0 : lineage.fewest_sums,
            stays_exact_on_signs(lineage, working)};
}

Record Trial::judge(const Execution& run, const Call& call, const Standard& standard,
                    Device* device, bool keeps) const {
    const Call ran = up_to_order(call, run.order);
    const Question asked = question(ran, standard, device, run.frame);
    Record record;
    std::vector<Slot> judged;
    for (int order = 0; order <= run.order; ++order) {
        const Expectation expected = oracle_->expect(asked, order);
        Record found = apply_rules(expected, run.frame, substream(stream_, order));
        for (const Acceptable& tensor : expected.tensors) {
            for (Evidence& it : found) {
                if (it.kind == Evidence::Kind::fault && it.tensor == tensor.slot.name &&
                    it.ranking && !it.ranking->worst.empty()) {
                    it.message += oracle_->confirm(
                        tensor, ravel(it.ranking->worst[0].index, tensor.slot.shape));
                }
            }
            if (run.frame[tensor.slot]) {
                judged.push_back(tensor.slot);
                found.push_back({.tensor = tensor.slot.name,
                                 .sums = sums_of(tensor, call.dtype),
                                 .precision = tensor.precision});
            }
        }
        append(record, std::move(found));
        if (!keeps && !has_fault(record)) {
            oracle_->forget(order);
        }
    }
    append(record, memory_rule(run.violations, judged));
    for (Evidence& it : record) {
        it.draw = draw_;
    }
    return record;
}

} // namespace gradcheck
