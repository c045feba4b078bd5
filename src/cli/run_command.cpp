#include "checker/run/available_memory.hpp"
#include "checker/run/jobs.hpp"
#include "checker/run/memory_estimate.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/finished_results.hpp"
#include "cli/known_failures.hpp"
#include "cli/outputs.hpp"
#include "cli/plan.hpp"
#include "cli/progress.hpp"
#include "cli/rerun.hpp"
#include "cli/run_flags.hpp"
#include "cli/running.hpp"
#include "cli/saved_failures.hpp"
#include "cli/signals.hpp"
#include "devices/open.hpp"
#include "reports/baseline.hpp"
#include "reports/json.hpp"
#include "reports/wording.hpp"
#include "spec/write.hpp"

#include <gradcheck/check.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::cli {
namespace {

using reports::printable;

/// All that the jobs of a run share.
struct Session {
    const RunOptions& options;
    const CheckOptions& checking;
    const Devices& devices;
    Reruns reruns;

    [[nodiscard]] std::vector<Result> perform(const Task& task) const {
        const Clock::time_point start = Clock::now();
        const Case& spec = *task.spec;
        std::vector<Result> results;
        if (task.kind == Task::Kind::devices) {
            results = check(spec, task.dtype, devices.all, checking);
        } else {
            results.push_back(task.kind == Task::Kind::recorded ? check_recorded(spec, checking)
                                                                : check_refusal(spec));
        }
        const double seconds = seconds_since(start) / static_cast<double>(results.size());
        const std::string summary = spec::case_summary(spec);
        for (std::size_t i = 0; i < results.size(); ++i) {
            Result& result = results[i];
            result.rerun = reruns.command(task, i);
            result.description = spec.description;
            result.tags = spec.tags;
            result.spec = summary;
            result.seconds = seconds;
            if (options.shrink && task.kind == Task::Kind::devices &&
                (result.status == Status::fail || result.status == Status::crash)) {
                shrink_and_save(options, spec, *devices.all[i], checking, result);
            }
        }
        return results;
    }

    /// Throws Error for a task that would not fit in `memory` even alone.
    [[nodiscard]] Job job_for(const Task& task, double memory) const {
        Job job{.work = [this, &task] { return perform(task); }};
        if (task.kind != Task::Kind::refusal) {
            Call call = resolve(*task.spec, task.dtype);
            call.order = std::min(call.order, checking.order);
            job.memory = memory_estimate(call);
        }
        if (job.memory > memory) {
            constexpr double gibibyte = 1 << 30;
            throw Error(printable(fmt::format(
                "{}: case '{}': checking it in {} takes about {:.3g} GiB of memory, and {:.3g} GiB "
                "is available; use smaller shapes or a lower --order",
                task.spec->file, task.spec->id, name(task.dtype), job.memory / gibibyte,
                memory / gibibyte)));
        }
        return job;
    }
};

std::string why_incomplete(const JobPool::Outcome& outcome, Index finished, Index expected) {
    return fmt::format("{} after {} of {}",
                       caught_signal != 0 ? "interrupted"
                       : outcome.error    ? "stopped by an error"
                                          : "stopped by --fail-fast",
                       finished, reports::counted(expected, "result"));
}

} // namespace

int run_command(const RunOptions& options) {
    const Clock::time_point start = Clock::now();
    const CheckOptions checking = check_options(options);
    reports::Report report{.runs = {describe_run(options, checking)}};
    reports::Run& run = report.runs.front();
    Outputs outputs(options.reports);
    outputs.spare_report(options.baseline);
    if (options.shrink) {
        require_folder(options.failures);
    }
    std::optional<reports::Report> baseline;
    if (!options.baseline.empty()) {
        baseline = reports::load_report(options.baseline);
        require_baseline(*baseline, options.baseline, run.shard);
    }

    const int threads = choose_threads(options);
    const Devices devices = open_devices(options, run.devices);
    catch_interruptions(); // Not before, since a device may hang as it opens.
    const std::vector<Case> cases =
        load_cases(options, options.specs, devices.ops, checking.policy, outputs);
    const std::vector<Task> tasks = plan(cases, std::ssize(devices.all), run);
    note_idle_known_failures(cases, run);
    const Session session{options, checking, devices, {options, cases, devices}};
    const double memory = available_memory();
    std::vector<Job> jobs;
    jobs.reserve(tasks.size());
    for (const Task& task : tasks) {
        jobs.push_back(session.job_for(task, memory));
    }
    FinishedResults finished(tasks, memory);
    const Index expected = finished.expected();

    const auto is_failure = [&](const Result& it) {
        return reports::needs_attention(it, run.strict);
    };
    std::optional<Progress> progress(std::in_place, expected);
    JobPool pool(
        std::move(jobs),
        {.threads = threads,
         .memory = memory,
         .is_last = [&](const Result& it) { return options.fail_fast && is_failure(it); },
         .on_result = [&](const Result& it) { progress->count(is_failure(it)); },
         .keep = [&](std::size_t job, const auto& results) { finished.keep(job, results); }});
    while (caught_signal == 0 && !pool.wait_for(std::chrono::milliseconds(100))) {
        progress->show();
    }
    const JobPool::Outcome outcome = pool.stop();
    progress.reset();

    finished.move_to(report, outcome);
    if (std::ssize(report.results) < expected) {
        report.incomplete = why_incomplete(outcome, std::ssize(report.results), expected);
    }
    run.seconds = seconds_since(start);
    if (baseline && report.incomplete.empty()) {
        report.baseline =
            compare(*baseline, options.baseline, report, reports::LeftOut::is_excused);
    }
    if (baseline) {
        outputs.guard_baseline(options.baseline, *baseline, report, exit_status(report));
    }
    if (caught_signal != 0) {
        publish_and_die(outputs, report);
    }
    const int status = outputs.publish(report);
    if (outcome.error) {
        const Task& task = tasks[outcome.last_job];
        throw Error(fmt::format("{}: case '{}': {}", task.spec->file, printable(task.spec->id),
                                message_of(outcome.error)));
    }
    return status;
}

} // namespace gradcheck::cli
