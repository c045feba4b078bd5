#include "reports/listing.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace gradcheck::reports {
namespace {

/// A page of this many results has about 25 MB.
constexpr std::size_t most_listed_whole = 20'000;
constexpr std::size_t sample_size = 3'000;

} // namespace

std::vector<Index> listing_of(const Report& report) {
    std::vector<Index> counts(report.results.size(), 1);
    if (counts.size() <= most_listed_whole) {
        return counts;
    }
    std::set<ResultKey> worse;
    for (const Change& change :
         report.baseline ? report.baseline->changes : std::vector<Change>()) {
        if (change.trips()) {
            worse.emplace(change.case_id, change.device, change.dtype);
        }
    }
    using Group = std::tuple<std::string, std::string, std::optional<DType>, Status, bool>;
    std::map<Group, std::vector<std::pair<double, std::size_t>>> groups;
    const bool strict = report.strict();
    for (std::size_t n = 0; n < counts.size(); ++n) {
        const Result result = report.results[n];
        if (!needs_attention(result, strict) && result.status != Status::xfail &&
            !worse.contains(key_of(result))) {
            groups[{result.op, result.device, result.dtype, result.status, passes_in_part(result)}]
                .emplace_back(-budget_used(result), n);
        }
    }
    for (auto& [key, members] : groups) {
        std::ranges::sort(members);
        for (std::size_t i = std::max<std::size_t>(sample_size / groups.size(), 1);
             i < members.size(); ++i) {
            counts[members[i].second] = 0;
            ++counts[members[0].second];
        }
    }
    return counts;
}

} // namespace gradcheck::reports
