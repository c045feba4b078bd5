#include "checker/explore/dimensions.hpp"

#include <algorithm>

namespace gradcheck::exploring {
namespace {

/// Bounds the search, which is over subsets.
constexpr std::size_t most_followers = 3;
constexpr std::size_t most_candidates = 12;

using Positions = std::vector<std::size_t>;

/// Calls `attempt` on each subset of `size` more candidates, until it returns true.
template <class Attempt>
bool any_subset(const Positions& candidates, std::size_t first, std::size_t size, Positions& chosen,
                const Attempt& attempt) {
    if (size == 0) {
        return attempt(chosen);
    }
    for (std::size_t i = first; i < candidates.size(); ++i) {
        chosen.push_back(candidates[i]);
        if (any_subset(candidates, i + 1, size - 1, chosen, attempt)) {
            return true;
        }
        chosen.pop_back();
    }
    return false;
}

} // namespace

std::optional<Case> with_dimension(const Case& spec, std::size_t extent, Index value,
                                   bool keep_last) {
    const std::vector<Extent> extents = extents_of(spec);
    const Extent& anchor = extents[extent];
    Positions equal;
    Positions multiples;
    for (std::size_t i = 0; i < extents.size(); ++i) {
        const Index other = extents[i].value;
        if (i != extent && other == anchor.value) {
            equal.push_back(i);
        } else if (i != extent && anchor.value > 0 && other > 0 && other % anchor.value == 0) {
            multiples.push_back(i);
        }
    }
    std::optional<Case> found;
    const auto attempt = [&](const Positions& followers) {
        std::vector<Extent> changed = extents;
        changed[extent].value = value;
        for (const std::size_t i : followers) {
            changed[i].value = anchor.value == 0 ? value : extents[i].value / anchor.value * value;
        }
        found = with_extents(spec, spec.dtypes[0], changed, keep_last);
        return found.has_value();
    };
    const auto where = [&](const auto& keep) {
        Positions kept;
        std::copy_if(equal.begin(), equal.end(), std::back_inserter(kept),
                     [&](std::size_t i) { return keep(extents[i]); });
        return kept;
    };
    const Positions equal_axes = where([](const Extent& it) { return !it.is_attribute; });
    if (!resolve(spec, spec.dtypes[0]).definition) {
        // No rules say which axes belong together, so all that might do stay so.
        return !anchor.is_attribute && attempt(equal_axes) ? found : std::nullopt;
    }
    Positions candidates = equal;
    candidates.insert(candidates.end(), multiples.begin(), multiples.end());
    const Positions all = candidates;
    std::stable_partition(candidates.begin(), candidates.end(), [&](std::size_t i) {
        return !extents[i].is_attribute || extents[i].value > 1;
    });
    candidates.resize(std::min(candidates.size(), most_candidates));
    for (std::size_t size = 0; size <= most_followers; ++size) {
        if (Positions chosen; any_subset(candidates, 0, size, chosen, attempt)) {
            return found;
        }
    }
    const Positions same_axis =
        where([&](const Extent& it) { return !it.is_attribute && it.position == anchor.position; });
    return attempt(same_axis) || attempt(equal_axes) || attempt(equal) || attempt(all)
               ? found
               : std::nullopt;
}

} // namespace gradcheck::exploring
