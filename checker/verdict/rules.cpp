#include "checker/verdict/rules.hpp"

#include "base/core/frame_lists.hpp"
#include "checker/verdict/conclude.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

Record judge_tensor(const Acceptable& acceptable, const Tensor& got, std::uint64_t seed,
                    const std::function<double()>& of_whole_rows = {}) {
    if (const auto& obstacle = acceptable.obstacle) {
        return {{obstacle->inherent ? Evidence::Kind::unsupported : Evidence::Kind::doubt,
                 acceptable.slot.name, obstacle->reason}};
    }
    if (acceptable.probe) {
        return differences_rule(acceptable, seed);
    }
    Record found = element_rule(acceptable, got);
    if (!has_fault(found)) {
        append(found, noise_rule(acceptable, found.front().accuracy.value()));
    }
    if (!has_fault(found) && acceptable.noise_limit && acceptable.precision.tier > Tier::strict) {
        append(found, truncation_rule(acceptable, got));
    }
    append(found, power_rule(acceptable, has_fault(found) ? nullptr : of_whole_rows));
    return found;
}

} // namespace

Record apply_rules(const Expectation& expected, const Frame& got, std::uint64_t seed) {
    Record found = draw_rule(expected.draws);
    Frame standing = got;
    bool on_kinks = false;
    std::vector<double> of_rows;
    for (const Acceptable& tensor : expected.tensors) {
        const Slot& slot = tensor.slot;
        if (!got[slot]) {
            continue;
        }
        append(found, judge_tensor(tensor, got[slot], seed++, [&] {
                   of_rows = of_rows.empty() ? bias_sensitivities(expected, got) : of_rows;
                   return of_rows[&tensor - expected.tensors.data()];
               }));
        on_kinks = on_kinks || std::ranges::any_of(tensor.bounds.slack, std::identity());
        if (has_fault(found, slot.name)) {
            (standing.*list_of(slot.kind).tensors)[slot.operand] = {};
        }
    }
    if (expected.ties && on_kinks) {
        const Ties ties = expected.ties();
        append(found, tie_rule(ties, standing));
        append(found, hidden_tie_rule(ties, standing));
    }
    append(found, width_rule(expected, standing));
    append(found, bias_rule(expected, standing));
    for (const std::string& omission : expected.omissions) {
        if (const Slot& first = expected.tensors.front().slot; got[first]) {
            found.push_back({Evidence::Kind::omission, first.name, omission});
        }
    }
    return found;
}

TensorResult judge_alone(const Acceptable& acceptable, const Tensor& got) {
    return conclude_tensor({acceptable.slot, acceptable.precision},
                           judge_tensor(acceptable, got, 0));
}

} // namespace gradcheck
