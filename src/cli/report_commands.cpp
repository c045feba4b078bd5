// The two commands that work on saved reports.

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "reports/baseline.hpp"
#include "reports/json.hpp"
#include "reports/merge.hpp"

namespace gradcheck::cli {

using namespace reports;

int report_command(const ReportOptions& options) {
    Outputs outputs(options.reports);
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
        outputs.guard_baseline(options.baseline, baseline, report, exit_status(report));
    } else if (report.baseline && outputs.replaces_with_json(report.baseline->file)) {
        const std::string& file = report.baseline->file; // That of the runs, such as shards.
        outputs.guard_baseline(file, load_report(file), report, exit_status(report));
    }
    return outputs.publish(report);
}

int compare_command(const CompareOptions& options) {
    Outputs outputs(options.reports);
    outputs.spare_report(options.old_file);
    outputs.spare_report(options.new_file);
    const Report baseline = load_report(options.old_file);
    Report report = load_report(options.new_file);
    require_baseline(baseline, options.old_file, shard_of(report));
    require_comparable(report, options.new_file);
    report.baseline = compare(baseline, options.old_file, report, LeftOut::is_lost);

    const bool trips = report.baseline->trips();
    const std::optional<std::string> lack = lack_of_verdict(report);
    const int status = trips ? exit_failed : lack ? exit_unusable : exit_passed;
    outputs.guard_baseline(options.old_file, baseline, report, status);
    outputs.write_files(report);
    const std::string headline = trips  ? "FAILED: worse than the baseline"
                                 : lack ? "NO VERDICT: " + *lack
                                        : "PASSED: no worse than the baseline";
    outputs.print_summary(terminal_comparison(*report.baseline, outputs.style()) + headline + " (" +
                          (report.results.empty() ? "no results" : Tally(report.results).text()) +
                          ")\n");
    return status;
}

} // namespace gradcheck::cli
