#include "checker/verdict/rules.hpp"

#include "base/core/frame_lists.hpp"
#include "checker/verdict/conclude.hpp"

namespace gradcheck {
namespace {

Record judge_tensor(const Acceptable& acceptable, const Tensor& got, const Digest& digest,
                    std::uint64_t seed, const std::function<double()>& of_whole_rows = {}) {
    if (const auto& obstacle = acceptable.obstacle) {
        return {{obstacle->inherent ? Evidence::Kind::unsupported : Evidence::Kind::doubt,
                 acceptable.slot.name, obstacle->reason}};
    }
    if (acceptable.probe) {
        return differences_rule(acceptable, seed);
    }
    Record found = element_rule(acceptable, got, digest.tally);
    if (!has_fault(found)) {
        append(found, noise_rule(acceptable, found.front().accuracy.value()));
    }
    if (!has_fault(found) && acceptable.noise_limit && acceptable.precision.tier > Tier::strict) {
        append(found, truncation_rule(acceptable, got));
    }
    append(found,
           power_rule(acceptable, digest.survey, has_fault(found) ? nullptr : of_whole_rows));
    return found;
}

} // namespace

Record apply_rules(const Expectation& expected, const Frame& got, std::uint64_t seed) {
    Record found = draw_rule(expected.draws);
    std::vector<Digest> digests;
    for (const Acceptable& tensor : expected.tensors) {
        digests.push_back(digest_of(tensor, got[tensor.slot], expected.shadows.has_value()));
    }
    Frame standing = got;
    bool on_kinks = false;
    std::vector<double> of_rows;
    for (const Acceptable& tensor : expected.tensors) {
        const Slot& slot = tensor.slot;
        if (!got[slot]) {
            continue;
        }
        const auto n = static_cast<std::size_t>(&tensor - expected.tensors.data());
        append(found, judge_tensor(tensor, got[slot], digests[n], seed++, [&] {
                   of_rows = of_rows.empty() ? bias_sensitivities(expected, got, digests) : of_rows;
                   return of_rows[n];
               }));
        on_kinks = on_kinks || digests[n].tally.kinks > 0;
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
    append(found, bias_rule(expected, standing, digests));
    for (const std::string& omission : expected.omissions) {
        if (const Slot& first = expected.tensors.front().slot; got[first]) {
            found.push_back({Evidence::Kind::omission, first.name, omission});
        }
    }
    return found;
}

TensorResult judge_alone(const Acceptable& acceptable, const Tensor& got) {
    return conclude_tensor({acceptable.slot, acceptable.precision},
                           judge_tensor(acceptable, got, digest_of(acceptable, got, false), 0));
}

} // namespace gradcheck
