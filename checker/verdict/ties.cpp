#include "checker/verdict/ties.hpp"

#include "base/array/error_model.hpp"
#include "base/scalar/double_double.hpp"

#include <gradcheck/op.hpp>

#include <boost/pending/disjoint_sets.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace gradcheck {
namespace {

struct Group {
    std::vector<Place> places;
    Index ties = 0;
};

/// Ties that share an element are joined, as are overlapping windows.
std::map<std::size_t, Group> joined_ties(const std::vector<std::vector<Place>>& ties) {
    std::map<std::pair<std::size_t, Index>, std::size_t> first_tie;
    boost::disjoint_sets_with_storage<> sets(ties.size());
    for (std::size_t tie = 0; tie < ties.size(); ++tie) {
        for (const Place& place : ties[tie]) {
            sets.union_set(tie,
                           first_tie.try_emplace({place.input, place.position}, tie).first->second);
        }
    }
    std::map<std::size_t, Group> groups;
    for (const auto& [place, tie] : first_tie) {
        groups[sets.find_set(tie)].places.push_back({place.first, place.second});
    }
    for (std::size_t tie = 0; tie < ties.size(); ++tie) {
        ++groups[sets.find_set(tie)].ties;
    }
    return groups;
}

} // namespace

void judge_ties(const Call& call, const Frame& got, std::span<const Truth> truths,
                std::span<TensorResult> results) {
    if (std::none_of(results.begin(), results.end(),
                     [](const TensorResult& result) { return result.on_kink > 0; })) {
        return;
    }
    const auto slot_of = [&](const Place& place) {
        return std::find_if(truths.begin(), truths.end(),
                            [&](const Truth& truth) { return truth.slot.operand == place.input; }) -
               truths.begin();
    };
    const auto judged = [&](const Place& place) {
        return slot_of(place) < std::ssize(truths) && got.grads[place.input];
    };
    for (const auto& [root, joined] : joined_ties(call.definition->ties(call, got.inputs))) {
        const std::vector<Place>& group = joined.places;
        if (!std::all_of(group.begin(), group.end(), judged)) {
            continue;
        }
        DoubleDouble total;
        DoubleDouble wanted;
        double allowed = 0;
        double magnitudes = 0;
        std::set<double> shares;
        for (const Place& place : group) {
            const Truth& truth = truths[slot_of(place)];
            const Precision& precision = results[slot_of(place)].precision;
            Expected rounding_only = truth.expected;
            rounding_only.slack = {};
            const Element element = judge_element(truth.slot, got.grads[place.input], rounding_only,
                                                  precision, place.position);
            total += element.got;
            wanted += element.want;
            magnitudes += std::abs(element.got);
            shares.insert(element.want);
            // The budget is that of an equal share, and this element may have taken more.
            allowed += element.budget + 4 * format_of(call.dtype).unit_roundoff *
                                            std::abs(element.got) *
                                            (precision.tier > Tier::strict ? 1 : 0);
        }
        TensorResult& result = results[slot_of(group[0])];
        // Where one tie is all that feeds these elements, no share may have the other sign.
        const double opposed =
            joined.ties == 1 && shares.size() == 1 ? (magnitudes - std::abs(total.high)) / 2 : 0;
        const double excess = std::abs((total - wanted).high);
        const double error = std::max(excess, opposed - 0x1p-50 * std::ssize(group) * magnitudes);
        if (error > allowed && (result.status != Status::fail || result.rule == "tie")) {
            result.failed += std::ssize(group);
            if (result.status != Status::fail) {
                result.status = Status::fail;
                result.rule = "tie";
                result.worst = {{unravel(group[0].position, result.shape), total.high, wanted.high,
                                 allowed, error / allowed}};
                result.message =
                    excess > allowed
                        ? fmt::format("{} tied inputs get gradients that add up to {:.6g} instead "
                                      "of {:.6g}",
                                      group.size(), total.high, wanted.high)
                        : fmt::format("{} tied inputs get gradients of both signs", group.size());
            }
        }
    }
}

} // namespace gradcheck
