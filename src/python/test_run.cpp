#include "python/test_run.hpp"

#include "reports/baseline.hpp"
#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/version.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace gradcheck::python {
namespace {

using namespace reports;

/// It also says which test a result of a baseline came from.
std::string rerun_of(const std::string& test) { return "pytest " + shell_word(test); }

Report report_of(const Json& request) {
    Report whole{.runs = {Run{.version = version}}, .incomplete = request["incomplete"]};
    Run& run = whole.runs.front();
    std::map<ResultKey, int> seen;
    for (const Json& check : request["checks"]) {
        const Report part = parse_report(check["report"].get<std::string>(), check["test"]);
        for (Result result : part.results) {
            if (const int count = ++seen[key_of(result)]; count > 1) {
                result.case_id += fmt::format("#{}", count);
            }
            result.rerun = rerun_of(check["test"]);
            if (!check["expected"].is_null() && result.status == Status::fail) {
                result.status = Status::xfail;
                result.message = fmt::format("known failure ({}): {}",
                                             check["expected"].get<std::string>(), result.message);
            }
            if (std::ranges::count(run.devices, result.device, &DeviceRecord::name) == 0) {
                run.devices.push_back({.name = result.device});
            }
            whole.results.push_back(result);
        }
    }
    run.planned = std::ssize(whole.results);
    run.seconds = request["seconds"];
    return whole;
}

/// As `gradcheck run` excuses what its filters leave out.
Report without_tests(Report baseline, const Json& tests) {
    std::set<std::string> reruns;
    for (const Json& test : tests) {
        reruns.insert(rerun_of(test));
    }
    std::erase_if(baseline.results.packed,
                  [&](const PackedResult& it) { return reruns.contains(it.unpack().rerun); });
    return baseline;
}

} // namespace

Json gather_test_run(const Json& request) {
    Report report = report_of(request);
    const Tally tally(report.results);
    std::string summary = report.results.empty() ? "" : tally.text() + "\n";
    Json reply{{"verdict", nullptr}, {"replaces_baseline", false}};
    if (!request["baseline"].is_null()) {
        const std::string file = request["baseline"];
        const Report baseline = load_report(file);
        require_baseline(baseline, file, std::nullopt);
        if (report.incomplete.empty()) {
            report.baseline = compare(without_tests(baseline, request["deselected"]), file, report,
                                      LeftOut::is_lost);
            summary += terminal_comparison(*report.baseline);
        }
        reply["replaces_baseline"] =
            verdict(report).kind == Verdict::Kind::passed && covers(report, baseline);
    }
    // With no flag, the tests alone decide.
    if (!request["baseline"].is_null() || !request["formats"].empty()) {
        constexpr std::array words{"PASSED", "FAILED", "NO VERDICT"};
        const Verdict found = verdict(report);
        reply["verdict"] = name(found.kind);
        summary +=
            fmt::format("{}: {}\n", words.at(static_cast<std::size_t>(found.kind)), found.headline);
    }
    reply["summary"] = summary;
    for (const Json& format : request["formats"]) {
        reply[format.get<std::string>()] = format == "json"   ? json_report(report)
                                           : format == "html" ? html_report(report)
                                                              : junit_report(report);
    }
    return reply;
}

} // namespace gradcheck::python
