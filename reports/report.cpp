#include "reports/report.hpp"

#include "base/core/text.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gradcheck::reports {
namespace {

constexpr std::array worst_first{Status::crash,        Status::fail,  Status::xpass,
                                 Status::inconclusive, Status::xfail, Status::unsupported,
                                 Status::pass};

/// Expected errors and recorded values are judged whatever the device, and say nothing of it.
bool is_asked_for(const Report& report, const Result& result) {
    if (result.device != recorded_device && result.device != reference_device) {
        return true;
    }
    return std::ranges::any_of(report.runs, [&](const Run& run) {
        return std::ranges::count(run.devices, result.device, &DeviceRecord::name) > 0;
    });
}

bool is_empty_shard(const Report& report) {
    return report.results.empty() && report.runs.size() == 1 && report.runs[0].shard &&
           report.runs[0].planned > 0;
}

} // namespace

std::string_view name(Change::Kind kind) {
    constexpr std::array names{"broken", "lost", "worse", "fixed", "better", "added"};
    return names.at(static_cast<std::size_t>(kind));
}

std::string_view heading(Change::Kind kind) {
    constexpr std::array headings{"newly failing", "no longer checked", "less accurate",
                                  "fixed",         "more accurate",     "newly checked"};
    return headings.at(static_cast<std::size_t>(kind));
}

std::string_view name(Verdict::Kind kind) {
    constexpr std::array names{"passed", "failed", "unusable"};
    return names.at(static_cast<std::size_t>(kind));
}

Index Comparison::count(Change::Kind kind) const {
    return std::count_if(changes.begin(), changes.end(),
                         [&](const Change& change) { return change.kind == kind; });
}

bool Comparison::trips() const {
    return std::any_of(changes.begin(), changes.end(),
                       [](const Change& change) { return change.trips(); });
}

bool Report::strict() const {
    return std::any_of(runs.begin(), runs.end(), [](const Run& run) { return run.strict; });
}

bool needs_attention(const Result& result, bool strict) {
    return result.checker_error || fails_run(result, strict);
}

bool is_unchecked(Status status) {
    return status == Status::inconclusive || status == Status::unsupported;
}

bool passes_in_part(const Result& result) {
    return result.status == Status::pass &&
           (!result.not_checked.empty() ||
            std::any_of(result.tensors.begin(), result.tensors.end(),
                        [](const TensorResult& tensor) { return is_unchecked(tensor.status); }));
}

double budget_used(const Result& result) {
    double most = 0;
    for (const TensorResult& tensor : result.tensors) {
        if (!tensor.worst.empty()) {
            const double used = tensor.worst.front().budget_used;
            most = std::max(most, std::isnan(used) ? HUGE_VAL : used);
        }
    }
    return most;
}

std::optional<std::string> lack_of_verdict(const Report& report) {
    if (is_empty_shard(report)) {
        return std::nullopt;
    }
    bool any_asked_for = false;
    bool any_verdict = false;
    bool any_inconclusive = false;
    for (const Result& result : report.results) {
        const bool asked_for = is_asked_for(report, result);
        if (asked_for && !is_unchecked(result.status)) {
            return std::nullopt;
        }
        any_asked_for = any_asked_for || asked_for;
        any_verdict = any_verdict || !is_unchecked(result.status);
        any_inconclusive = any_inconclusive || result.status == Status::inconclusive;
    }
    if (any_verdict && !any_asked_for) {
        return std::nullopt;
    }
    return fmt::format("nothing was checked{}{}", any_verdict ? " on a device" : "",
                       any_inconclusive ? " well enough for a verdict" : "");
}

Verdict verdict(const Report& report) {
    using enum Verdict::Kind;
    const bool strict = report.strict();
    Tally tally;
    Index errors = 0;
    Index failures = 0;
    bool only_strict = true;
    for (const Result& result : report.results) {
        tally.add(result);
        errors += result.checker_error ? 1 : 0;
        failures += fails_run(result, strict) ? 1 : 0;
        only_strict = only_strict && !fails_run(result, false);
    }
    const Index total = tally.total();
    const std::string results = counted(total, "result");

    if (errors > 0) {
        return {unusable,
                fmt::format("the checker itself is at fault in {} of {}", errors, results)};
    }
    if (failures > 0) {
        return {failed,
                fmt::format("{} of {} {}{}", failures, results, failures == 1 ? "fails" : "fail",
                            only_strict ? " under --strict" : "")};
    }
    if (!report.incomplete.empty()) {
        return {unusable, fmt::format("the run is incomplete, with {}", results)};
    }
    if (report.baseline && report.baseline->trips()) {
        return {failed, "no result fails, but the run is worse than its baseline"};
    }
    if (is_empty_shard(report)) {
        return {passed, fmt::format("shard {} has no case", to_string(*report.runs[0].shard))};
    }
    if (const auto lack = lack_of_verdict(report)) {
        return {unusable, *lack};
    }
    const std::string passes =
        tally[Status::pass] < total
            ? fmt::format("no failures; {} of {} pass", tally[Status::pass], results)
        : total == 1 ? "1 result passes"
                     : fmt::format("all {} pass", results);
    return {passed, tally.partial_passes() == 0
                        ? passes
                        : fmt::format("{}, {} partly checked", passes, tally.partial_passes())};
}

Tally::Tally(const Results& results) {
    for (const Result& result : results) {
        add(result);
    }
}

void Tally::add(const Result& result) {
    ++counts_.at(static_cast<std::size_t>(result.status));
    if (result.status == Status::pass) {
        partial_passes_ += passes_in_part(result) ? 1 : 0;
        passing_budget_ = std::max(passing_budget_, budget_used(result));
    }
}

Index Tally::total() const { return std::accumulate(counts_.begin(), counts_.end(), Index{0}); }

std::string Tally::text() const {
    std::vector<std::string> parts;
    for (const Status status : worst_first) {
        if ((*this)[status] > 0) {
            parts.push_back(fmt::format("{} {}", (*this)[status], name(status)));
        }
    }
    return join(parts);
}

Status Tally::worst() const {
    return *std::find_if(worst_first.begin(), worst_first.end() - 1,
                         [&](Status status) { return (*this)[status] > 0; });
}

} // namespace gradcheck::reports
