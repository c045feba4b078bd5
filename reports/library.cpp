#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/version.hpp"

#include <gradcheck/report.hpp>
#include <gradcheck/spec.hpp>

#include <algorithm>

namespace gradcheck {
namespace {

reports::Report report_of(std::span<const Result> results, const CheckOptions& options) {
    reports::Run run{.version = version,
                     .selection = {.order = options.order},
                     .seed = options.seed,
                     .oracle = options.oracle,
                     .policy = options.policy.rules.empty() ? "" : policy_text(options.policy),
                     .planned = std::ssize(results)};
    for (const Result& result : results) {
        run.seconds += result.seconds;
        if (std::none_of(run.devices.begin(), run.devices.end(),
                         [&](const auto& device) { return device.name == result.device; })) {
            run.devices.push_back({.name = result.device});
        }
    }
    return {.runs = {run}, .results = reports::Results(results)};
}

} // namespace

std::string to_text(const Result& result) { return reports::result_text(result, true); }

std::string to_json(std::span<const Result> results, const CheckOptions& options) {
    return reports::json_report(report_of(results, options));
}

std::string to_html(std::span<const Result> results, const CheckOptions& options) {
    return reports::html_report(report_of(results, options));
}

} // namespace gradcheck
