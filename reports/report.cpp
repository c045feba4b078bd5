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

bool checked_something(const Result& result) {
    return !is_unchecked(result.status) ||
           std::any_of(result.tensors.begin(), result.tensors.end(),
                       [](const TensorResult& tensor) { return tensor.compared > 0; });
}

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
           std::any_of(result.tensors.begin(), result.tensors.end(),
                       [](const TensorResult& tensor) { return is_unchecked(tensor.status); });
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

Verdict verdict(const Report& report) {
    using enum Verdict::Kind;
    const auto count = [&](auto test) -> Index {
        return std::count_if(report.results.begin(), report.results.end(), test);
    };
    const auto total = static_cast<Index>(report.results.size());
    const std::string results = counted(total, "result");
    const bool strict = report.strict();

    if (const Index errors = count([](const Result& result) { return result.checker_error; })) {
        return {unusable,
                fmt::format("the checker itself is at fault in {} of {}", errors, results)};
    }
    if (const Index failures = count([&](const Result& it) { return fails_run(it, strict); })) {
        const bool only_strict = count([](const Result& it) { return fails_run(it, false); }) == 0;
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
    if (count(checked_something) == 0) {
        return {unusable, "nothing was checked"};
    }
    const auto asked_for = [&](const Result& it) { return is_asked_for(report, it); };
    if (count(asked_for) > 0 &&
        count([&](const Result& it) { return asked_for(it) && checked_something(it); }) == 0) {
        return {unusable, "nothing was checked on a device"};
    }
    const Tally tally(report.results);
    const std::string passes =
        tally[Status::pass] < total
            ? fmt::format("no failures; {} of {} pass", tally[Status::pass], results)
        : total == 1 ? "1 result passes"
                     : fmt::format("all {} pass", results);
    return {passed, tally.partial_passes() == 0
                        ? passes
                        : fmt::format("{}, {} partly checked", passes, tally.partial_passes())};
}

Tally::Tally(const std::vector<Result>& results) {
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
