// The two commands that work on saved reports.

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/baseline.hpp"
#include "reports/json.hpp"
#include "reports/merge.hpp"

namespace gradcheck::cli {

using namespace reports;

namespace {

std::optional<Shard> shard_of(const Report& report) {
    return report.runs.empty() ? std::nullopt : report.runs.front().shard;
}

} // namespace

int report_command(const ReportOptions& options) {
    const Outputs outputs(options.reports);
    outputs.spare_report(options.baseline);
    std::vector<ReportFile> parts;
    for (const std::string& file : options.files) {
        outputs.spare_report(file);
        parts.push_back({file, load_report(file)});
    }
    Report report = merge(std::move(parts));
    for (Run& run : report.runs) {
        run.strict = run.strict || options.strict;
    }
    if (!options.baseline.empty()) {
        const Report baseline = load_report(options.baseline);
        require_baseline(baseline, options.baseline, std::nullopt);
        if (report.incomplete.empty()) {
            report.baseline = compare(baseline, options.baseline, report, LeftOut::is_excused);
        }
    }
    return outputs.publish(report);
}

int compare_command(const CompareOptions& options) {
    const Outputs outputs(options.reports);
    outputs.spare_report(options.old_file);
    outputs.spare_report(options.new_file);
    const Report baseline = load_report(options.old_file);
    Report report = load_report(options.new_file);
    require_baseline(baseline, options.old_file, shard_of(report));
    require_comparable(report, options.new_file);
    report.baseline = compare(baseline, options.old_file, report, LeftOut::is_lost);

    outputs.write_files(report);
    const bool trips = report.baseline->trips();
    const Tally tally(report.results);
    outputs.print_summary(terminal_comparison(*report.baseline, outputs.style()) +
                          (trips ? "FAILED: worse" : "PASSED: no worse") + " than the baseline (" +
                          (report.results.empty() ? "no results" : tally.text()) + ")\n");
    return trips ? exit_failed : exit_passed;
}

} // namespace gradcheck::cli
