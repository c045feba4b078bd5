#include "reports/merge.hpp"

#include "base/core/text.hpp"
#include "reports/baseline.hpp"
#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace gradcheck::reports {
namespace {

/// The shards of one run, by index.
using Shards = std::map<int, ReportFile*>;

const Run& run_of(const ReportFile& part) { return part.report.runs.front(); }

std::string label(const ReportFile& part) {
    return fmt::format("shard {} ({})", to_string(*run_of(part).shard), printable(part.file));
}

/// What the shards of one run must agree on. Paths and hardware may differ between machines.
std::vector<std::pair<std::string_view, std::string>> settings(const ReportFile& part) {
    const Run& run = run_of(part);
    const auto listed = [](std::vector<std::string> words) {
        std::sort(words.begin(), words.end());
        return words.empty() ? "none" : join(words);
    };
    std::vector<std::string> devices;
    for (const DeviceRecord& device : run.devices) {
        devices.push_back(device.name);
    }
    std::vector<std::string> dtypes;
    for (const DType dtype : run.selection.dtypes) {
        dtypes.emplace_back(name(dtype));
    }
    return {{"the number of shards", std::to_string(run.shard->count)},
            {"gradcheck's version", run.version},
            {"--device", join(devices)},
            {"--seed", std::to_string(run.seed)},
            {"--oracle", std::string(name(run.oracle))},
            {"--policy", run.policy.empty() ? "none" : run.policy},
            {"--strict", run.strict ? "on" : "off"},
            {"--dtype", listed(dtypes)},
            {"--order", std::to_string(run.selection.order)},
            {"--filter", listed(run.selection.filters)},
            {"--case", listed(run.selection.cases)},
            {"--tag", listed(run.selection.tags)},
            {"the digest of the specs", run.digest}};
}

std::vector<std::string> differences(const ReportFile& a, const ReportFile& b) {
    const auto ours = settings(a);
    const auto theirs = settings(b);
    std::vector<std::string> found;
    for (std::size_t i = 0; i < ours.size(); ++i) {
        if (ours[i] != theirs[i]) {
            found.push_back(printable(
                fmt::format("{} is {}, not {}", ours[i].first, ours[i].second, theirs[i].second)));
        }
    }
    return found;
}

std::string missing_text(const Shards& shards) {
    constexpr int most_named = 20;
    const ReportFile& first = *shards.begin()->second;
    const int count = run_of(first).shard->count;
    const int absent = count - static_cast<int>(shards.size());
    std::vector<std::string> names;
    for (int index = 1; std::ssize(names) < std::min(absent, most_named); ++index) {
        if (!shards.contains(index)) {
            names.push_back(to_string(Shard{index, count}));
        }
    }
    return fmt::format("missing shard{} {}{} of the run of {}", absent == 1 ? "" : "s", join(names),
                       absent > most_named ? fmt::format(" and {} more", absent - most_named) : "",
                       printable(first.file));
}

/// Sorts the shards into runs, and throws unless each run has each of its shards once.
std::vector<Shards> group_shards(std::vector<ReportFile>& parts) {
    std::vector<Shards> runs;
    std::vector<std::string> faults;
    for (ReportFile& part : parts) {
        if (part.report.runs.empty() || !run_of(part).shard) {
            continue;
        }
        auto run = std::find_if(runs.begin(), runs.end(), [&](const Shards& shards) {
            return settings(*shards.begin()->second) == settings(part);
        });
        if (run == runs.end()) {
            run = runs.emplace(run);
        }
        if (const auto [known, is_new] = run->emplace(run_of(part).shard->index, &part); !is_new) {
            faults.push_back(fmt::format("{} is repeated: {} holds it too", label(part),
                                         printable(known->second->file)));
        }
    }
    const auto largest = std::max_element(
        runs.begin(), runs.end(), [](const auto& a, const auto& b) { return a.size() < b.size(); });
    for (const Shards& run : runs) {
        const ReportFile& first = *run.begin()->second;
        if (std::ssize(run) == run_of(first).shard->count) {
            continue;
        }
        if (&run != &*largest) {
            const ReportFile& other = *largest->begin()->second;
            faults.push_back(fmt::format("{} does not match {}: {}", label(first), label(other),
                                         join(differences(first, other), "; ")));
        }
        faults.push_back(missing_text(run));
    }
    if (!faults.empty()) {
        throw Error(join(faults, "\n"));
    }
    return runs;
}

/// Takes over what a part says beyond its runs and results.
void absorb_notes(Report& whole, const Report& part, const std::string& part_name) {
    if (!part.incomplete.empty()) {
        whole.incomplete += whole.incomplete.empty() ? "" : "; ";
        whole.incomplete +=
            part_name.empty() ? part.incomplete : part_name + ": " + part.incomplete;
    }
    if (part.baseline) {
        whole.baseline = whole.baseline.value_or(Comparison{.file = part.baseline->file});
        whole.baseline->compared += part.baseline->compared;
        auto& changes = whole.baseline->changes;
        changes.insert(changes.end(), part.baseline->changes.begin(), part.baseline->changes.end());
        sort_changes(*whole.baseline);
    }
}

ReportFile join_shards(const Shards& shards) {
    const ReportFile& first = *shards.begin()->second;
    Report whole{.runs = {run_of(first)}};
    Run& run = whole.runs.front();
    run.shard.reset();
    run.positions.clear();
    run.seconds = 0;
    std::map<Index, PackedResult*> ordered;
    for (const auto& [index, part] : shards) {
        const Run& own = run_of(*part);
        if (own.positions.size() != part->report.results.size()) {
            throw Error(fmt::format("{} has {}, but should have {}", label(*part),
                                    counted(std::ssize(part->report.results), "result"),
                                    own.positions.size()));
        }
        for (std::size_t i = 0; i < own.positions.size(); ++i) {
            if (!ordered.emplace(own.positions[i], &part->report.results.packed[i]).second) {
                throw Error(label(*part) +
                            " does not match the others: its cases are in another order");
            }
        }
        for (std::size_t i = 0; i < std::min(run.devices.size(), own.devices.size()); ++i) {
            if (run.devices[i].description.find(own.devices[i].description) == std::string::npos) {
                run.devices[i].description += "; " + own.devices[i].description;
            }
        }
        run.seconds += own.seconds;
        absorb_notes(whole, part->report, label(*part));
    }
    if (whole.incomplete.empty() && std::ssize(ordered) != run.planned) {
        throw Error(fmt::format("the shards of the run of {} hold {} of its {}",
                                printable(first.file), ordered.size(),
                                counted(run.planned, "result")));
    }
    for (const auto& [position, result] : ordered) {
        whole.results.packed.push_back(std::move(*result));
    }
    return {first.file, std::move(whole)};
}

} // namespace

Report merge(std::vector<ReportFile> parts) {
    std::vector<ReportFile> wholes;
    for (const Shards& shards : group_shards(parts)) {
        wholes.push_back(join_shards(shards));
    }
    for (ReportFile& part : parts) {
        if (part.report.runs.empty() || !run_of(part).shard) {
            wholes.push_back(std::move(part));
        }
    }

    Report merged;
    std::map<ResultKey, std::pair<const ReportFile*, Status>> seen;
    for (ReportFile& whole : wholes) {
        absorb_notes(merged, whole.report, wholes.size() > 1 ? whole.file : "");
        merged.runs.insert(merged.runs.end(), whole.report.runs.begin(), whole.report.runs.end());
        bool adds = whole.report.results.empty();
        for (PackedResult& packed : whole.report.results.packed) {
            const Result result = packed.unpack();
            const auto [known, is_new] = seen.try_emplace(key_of(result), &whole, result.status);
            // Runs on different devices each judge the results that need no device.
            const bool shared =
                (result.device == recorded_device || result.device == reference_device) &&
                known->second.second == result.status;
            if (is_new) {
                merged.results.packed.push_back(std::move(packed));
                adds = true;
            } else if (!shared || (!adds && &packed == &whole.report.results.packed.back())) {
                throw Error(fmt::format("{} is repeated: {} and {} both have it",
                                        title(result.case_id, result.device, result.dtype),
                                        printable(known->second.first->file),
                                        printable(whole.file)));
            }
        }
    }
    return merged;
}

} // namespace gradcheck::reports
