#include "reports/overview.hpp"

#include "base/core/text.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace gradcheck::reports {
namespace {

/// The results that one cause left unjudged, wholly or in part.
struct Gap {
    std::vector<const PackedResult*> results;
    std::set<std::string> tensors;
};

using Cause = std::tuple<Status, std::string, std::string>; ///< With the device and the message.

std::map<Cause, Gap> gaps_of(const Report& report) {
    std::map<Cause, Gap> gaps;
    for (const PackedResult& packed : report.results.packed) {
        const Result result = packed.unpack();
        const auto gap = [&](Status status, const std::string& message) -> Gap& {
            Gap& found = gaps[{status, result.device, message}];
            if (found.results.empty() || found.results.back() != &packed) {
                found.results.push_back(&packed);
            }
            return found;
        };
        if (result.status == Status::unsupported || result.status == Status::xfail) {
            gap(result.status, result.message);
            continue;
        }
        for (const std::string& what : result.not_checked) {
            gap(Status::pass, what);
        }
        bool explained = result.status != Status::inconclusive;
        std::map<Status, std::string> reasons; // The first tensor's stands for the rest.
        for (const TensorResult& tensor : result.tensors) {
            if (is_unchecked(tensor.status)) {
                const auto reason = reasons.try_emplace(tensor.status, tensor.message).first;
                gap(tensor.status, reason->second).tensors.insert(tensor.name);
                explained = true;
            }
        }
        if (!explained) {
            gap(result.status, result.message);
        }
    }
    return gaps;
}

std::string gap_line(const Cause& cause, const Gap& gap) {
    constexpr std::size_t most_names = 6;
    const auto& [status, device, message] = cause;
    const Result first = gap.results.front()->unpack();
    std::vector<std::string> names(gap.tensors.begin(), gap.tensors.end());
    if (names.size() > most_names) {
        names.resize(most_names);
        names.back() = "...";
    }
    return printable(fmt::format(
        "{}: {}{}{}{}", status == Status::pass ? "not checked" : name(status),
        gap.results.size() == 1
            ? title(first.case_id, device, first.dtype)
            : fmt::format("{} on {}", counted(std::ssize(gap.results), "result"), device),
        names.empty() ? "" : " (" + join(names) + ")", message.empty() ? "" : ": ", message));
}

} // namespace

std::vector<DeviceTable> device_tables(const Report& report) {
    std::vector<DeviceTable> tables;
    for (const Result& result : report.results) {
        auto table = std::find_if(tables.begin(), tables.end(),
                                  [&](const auto& it) { return it.device == result.device; });
        if (table == tables.end()) {
            table = tables.insert(table, {result.device});
        }
        table->ops[result.op][result.dtype].add(result);
        const auto column =
            std::lower_bound(table->dtypes.begin(), table->dtypes.end(), result.dtype);
        if (column == table->dtypes.end() || *column != result.dtype) {
            table->dtypes.insert(column, result.dtype);
        }
    }
    const auto refusals = std::find_if(tables.begin(), tables.end(), [](const DeviceTable& it) {
        return it.device == reference_device;
    });
    if (refusals != tables.end()) {
        std::rotate(refusals, refusals + 1, tables.end());
    }
    return tables;
}

std::string cell_text(const Tally& tally, std::optional<DType> dtype) {
    const Status worst = tally.worst();
    if (tally[worst] < tally.total()) {
        return fmt::format("{}/{} {}", tally[worst], tally.total(), name(worst));
    }
    if (worst != Status::pass || !dtype) {
        return tally.text();
    }
    return fmt::format("{}{} {:>4}", tally.text(), tally.partial_passes() > 0 ? " (partly)" : "",
                       budget_text(tally.passing_budget()));
}

std::vector<std::string> unchecked_lines(const Report& report, std::size_t most) {
    std::vector<std::pair<Cause, Gap>> gaps;
    for (auto& [cause, gap] : gaps_of(report)) {
        gaps.emplace_back(cause, std::move(gap));
    }
    std::sort(gaps.begin(), gaps.end(), [](const auto& a, const auto& b) {
        const Index lead = std::ssize(a.second.results) - std::ssize(b.second.results);
        return lead != 0 ? lead > 0 : a.first < b.first;
    });
    std::vector<std::string> lines;
    for (std::size_t i = 0; i < std::min(most, gaps.size()); ++i) {
        lines.push_back(gap_line(gaps[i].first, gaps[i].second));
    }
    if (gaps.size() > most) {
        lines.push_back(fmt::format("and {}, which --html and --json list",
                                    counted(static_cast<Index>(gaps.size() - most), "more cause")));
    }
    return lines;
}

std::string change_counts(const Comparison& comparison) {
    std::vector<std::string> parts;
    for (const Change::Kind kind : change_kinds) {
        if (const Index count = comparison.count(kind)) {
            parts.push_back(fmt::format("{} {}", count, heading(kind)));
        }
    }
    return parts.empty() ? "no change" : join(parts);
}

} // namespace gradcheck::reports
