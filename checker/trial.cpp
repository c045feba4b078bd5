#include "checker/trial.hpp"

#include "checker/verdict/exact_probes.hpp"
#include "checker/verdict/graph_ties.hpp"
#include "checker/verdict/non_finite.hpp"
#include "checker/verdict/ties.hpp"

#include <algorithm>
#include <unordered_set>

namespace gradcheck {
namespace {

Precision loosest(Precision a, const Precision& b) {
    a.tier = std::max(a.tier, b.tier);
    a.accumulator = format_of(a.accumulator).bits <= format_of(b.accumulator).bits ? a.accumulator
                                                                                   : b.accumulator;
    const auto least_set = [](int x, int y) { return x > 0 && y > 0 ? std::min(x, y) : x + y; };
    a.truncate_every = least_set(a.truncate_every, b.truncate_every);
    a.operand_bits = least_set(a.operand_bits, b.operand_bits);
    a.flush_to_zero = a.flush_to_zero || b.flush_to_zero;
    a.flush_inputs = a.flush_inputs || b.flush_inputs;
    a.library_error = std::max(a.library_error, b.library_error);
    return a;
}

TensorResult undrawn(const Slot& slot, const Precision& precision) {
    return {.name = slot.name,
            .order = slot.order,
            .status = Status::inconclusive,
            .message = "the results do not show what the device drew",
            .precision = precision,
            .shape = slot.shape,
            .elements = element_count(slot.shape)};
}

/// Whether some tensor has few distinct values. The roundings of a sum then add up.
bool is_repetitive(const Frame& data) {
    const auto has_few_values = [](const Tensor& tensor) {
        if (!tensor || !is_floating(tensor.dtype())) {
            return false;
        }
        const Index samples = std::min<Index>(tensor.size(), 128);
        std::unordered_set<double> values;
        for (Index i = 0; i < samples; ++i) {
            values.insert(tensor.at(i * tensor.size() / samples));
        }
        return 2 * std::ssize(values) < samples;
    };
    return std::ranges::any_of(data.inputs, has_few_values) ||
           std::ranges::any_of(data.grad_outputs, has_few_values) ||
           std::ranges::any_of(data.directions, has_few_values);
}

} // namespace

Standard standard_for(const Case& spec, const Call& call, const Policy& policy,
                      const Policy& declared, bool fused) {
    const std::array policies{spec.tolerance, policy, declared};
    Standard standard{{}, fused};
    for (int order = 0; order <= call.order; ++order) {
        Precision precision = precision_for(policies, call.op, call.dtype, order);
        for (std::size_t n = 0; n < call.nodes.size() && !fused; ++n) {
            // A node's backward pass runs inside the graph's second order too.
            for (int pass = 0; pass <= order; ++pass) {
                precision = loosest(
                    precision, precision_for(policies, call.nodes[n].call.op, call.dtype, pass));
            }
        }
        standard.precisions.push_back(precision);
    }
    return standard;
}

Call up_to_order(Call call, int order) {
    call.order = std::min(call.order, order);
    for (Node& node : call.nodes) {
        node.call.order = std::min(node.call.order, order);
    }
    return call;
}

Trial::Trial(const Case& spec, const Call& call, std::uint64_t seed, int attempt)
    : spec_(&spec), call_(call), data_(draw_data(spec, call, seed, attempt)) {}

PreciseOracle* Trial::oracle_for(const Frame& got) {
    if (has_draws(call_)) {
        auto draws = read_draws(call_, got);
        if (!draws) {
            return nullptr;
        }
        draws_ = std::move(*draws);
        oracle_.reset();
    }
    return oracle_ ? &*oracle_ : &oracle_.emplace(call_, data_, draws_);
}

TensorResult Trial::judge_tensor(PreciseOracle& oracle, const Truth& truth, const Tensor& got,
                                 const Standard& standard) const {
    const int order = truth.slot.order;
    TensorResult verdict =
        judge_elements(truth.slot, got, truth.expected, standard.precisions[order]);
    if (verdict.rule == "non_finite") {
        reconsider_non_finite(oracle, oracle.truths(0, standard.precisions[0], standard.fused),
                              truth, got, standard.fused, verdict);
    }
    verdict.precision.exact_probes &= stays_exact_on_signs(truth.lineage, call_.dtype);
    verdict.longest_sum = truth.lineage.longest_sum;
    verdict.fewest_sums =
        !data_.independent.at(order) && is_repetitive(data_.frame) ? 0 : truth.lineage.fewest_sums;
    if (verdict.status == Status::fail && !confirmation_.whole &&
        !confirm_element(oracle, truth, ravel(verdict.worst[0].index, verdict.shape))) {
        verdict.message += " (the worst is too costly to confirm at 50 digits; a smaller "
                           "copy of the case was)";
    }
    return verdict;
}

std::vector<TensorResult> Trial::judge(const Frame& got, int order, const Standard& standard,
                                       const AfterPass& after_pass) {
    std::vector<TensorResult> results;
    PreciseOracle* oracle = oracle_for(got);
    if (oracle == nullptr) {
        for (const Slot& slot : slots(up_to_order(call_, order))) {
            if (got[slot]) {
                results.push_back(undrawn(slot, standard.precisions[slot.order]));
            }
        }
        return results;
    }
    const bool confirms = order > confirmed_order_;
    if (confirms) {
        confirmation_ = confirm_oracle(
            *spec_, *oracle, std::span(standard.precisions).first(order + 1), standard.fused);
    }
    for (int pass = 0; pass <= order; ++pass) {
        const std::vector<Truth>& truths =
            oracle->truths(pass, standard.precisions[pass], standard.fused);
        std::vector<TensorResult> verdicts;
        for (const Truth& truth : truths) {
            if (confirms) {
                confirm_samples(confirmation_, *oracle, truth);
            }
            verdicts.push_back(got[truth.slot]
                                   ? judge_tensor(*oracle, truth, got[truth.slot], standard)
                                   : TensorResult());
        }
        if (pass == 1 && call_.nodes.empty()) {
            judge_ties(call_, got, truths, verdicts);
        } else if (pass == 1) {
            judge_graph_ties(*oracle, got, truths, verdicts);
        }
        std::copy_if(verdicts.begin(), verdicts.end(), std::back_inserter(results),
                     [](const TensorResult& verdict) { return !verdict.name.empty(); });
        if (after_pass) {
            after_pass(*oracle, pass, verdicts);
        }
    }
    confirmed_order_ = std::max(confirmed_order_, order);
    for (TensorResult& result : results) {
        for (const Drawn& drawn : draws_) {
            if (drawn.tensor == result.name && !drawn.fault.empty()) {
                result.status = Status::fail;
                result.rule = "draw";
                result.message = drawn.fault;
            }
        }
    }
    return results;
}

} // namespace gradcheck
