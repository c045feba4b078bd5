#include "base/core/random.hpp"
#include "checker/run/jobs.hpp"
#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "cli/rerun.hpp"
#include "cli/run_flags.hpp"
#include "cli/running.hpp"
#include "cli/saved_failures.hpp"
#include "cli/signals.hpp"
#include "ops/common/op_names.hpp"
#include "reports/wording.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::cli {
namespace {

/// An op by name, or an example to vary.
struct Topic {
    std::string argument;
    std::optional<Case> example;
};

std::vector<Topic> topics_of(const RunOptions& options, const Devices& devices,
                             const Policy& policy, const Outputs& outputs) {
    std::vector<Topic> topics;
    std::vector<std::string> files;
    const auto add_op = [&](const std::string& op) {
        if (std::none_of(topics.begin(), topics.end(),
                         [&](const Topic& it) { return it.argument == op; })) {
            topics.push_back({op});
        }
    };
    const auto is_declared = [&](const std::string& op) {
        return std::count(devices.ops.begin(), devices.ops.end(), op) > 0;
    };
    for (const std::string& argument : options.specs) {
        if (argument == "all") {
            for (const auto& op : catalogue()) {
                if (is_declared(op->info().name)) {
                    add_op(op->info().name);
                }
            }
        } else if (argument.ends_with(".json") || argument.find('/') != std::string::npos) {
            files.push_back(argument);
        } else if (!find_op(argument) && is_declared(argument)) {
            throw Error(fmt::format("'{}' is not in the catalogue, so its inputs are unknown; "
                                    "explore a spec file that has a case of it",
                                    argument));
        } else {
            add_op(catalogue_op(argument)->info().name);
        }
    }
    for (Case& spec : load_cases(options, files, devices.ops, policy, outputs)) {
        if (!spec.expect_error) {
            topics.push_back({spec.file, std::move(spec)});
        }
    }
    if (topics.empty()) {
        throw Error("nothing to explore: no op of the catalogue, and no case with tensors");
    }
    return topics;
}

ExploreOptions explore_options(const ExploreCommandOptions& options) {
    if (options.count && *options.count < 1) {
        throw Error(fmt::format("--count {}: expected 1 or more", *options.count));
    }
    if (options.seconds && !(*options.seconds > 0 && std::isfinite(*options.seconds))) {
        throw Error(
            fmt::format("--time {}: expected a number of seconds above 0", *options.seconds));
    }
    ExploreOptions exploring{.checking = check_options(options),
                             .fail_fast = options.fail_fast,
                             .interrupted = [] { return caught_signal != 0; }};
    if (!options.dtypes.empty()) {
        exploring.dtypes = parse_dtypes(options.dtypes);
    }
    if (options.count || options.seconds) {
        exploring.count = options.count.value_or(0);
        exploring.seconds = options.seconds.value_or(0);
    }
    return exploring;
}

/// One topic on one device.
struct Expedition {
    const ExploreCommandOptions& options;
    ExploreOptions exploring;
    const Topic& topic;
    Device& device;
    std::string device_argument;
    std::atomic<Index>& cases;

    [[nodiscard]] std::string same_search(Index count) const {
        std::string command = "gradcheck explore " + reports::shell_word(topic.argument) +
                              device_flags(options, device_argument) +
                              flag("--count", std::to_string(std::max<Index>(count, 1)));
        for (const std::string& dtype : options.dtypes) {
            command += flag("--dtype", dtype);
        }
        return command + data_flags(options);
    }

    std::vector<Result> operator()() {
        if (topic.example && options.dtypes.empty()) {
            exploring.dtypes = topic.example->dtypes;
        }
        Exploration found = topic.example ? explore(*topic.example, device, exploring)
                                          : explore(topic.argument, device, exploring);
        cases += found.cases;
        std::vector<Result> results;
        for (Failure& failure : found.failures) {
            failure.result.rerun = "gradcheck run";
            for (const std::string& file : save_failure(options, failure)) {
                failure.result.rerun += " " + reports::shell_word(file);
            }
            failure.result.rerun +=
                device_flags(options, device_argument) + (failure.after ? " --jobs 1" : "");
            failure.result.tags = failure.spec.tags;
            results.push_back(std::move(failure.result));
        }
        for (Result& result : found.others) {
            result.rerun = same_search(found.cases);
            results.push_back(std::move(result));
        }
        return results;
    }
};

} // namespace

int explore_command(const ExploreCommandOptions& options) {
    const Clock::time_point start = Clock::now();
    const ExploreOptions exploring = explore_options(options);
    reports::Report report{.runs = {describe_run(options, exploring.checking)}};
    reports::Run& run = report.runs.front();
    const Outputs outputs(options.reports);
    require_folder(options.failures);
    const int threads = choose_threads(options);
    const Devices devices = open_devices(options, run.devices);
    if (devices.all.size() < run.devices.size()) {
        throw Error("--device recorded: it has no kernels to run generated cases on");
    }
    const std::vector<Topic> topics =
        topics_of(options, devices, exploring.checking.policy, outputs);

    std::atomic<Index> cases = 0;
    std::optional<Progress> progress(std::in_place, std::ssize(topics) * std::ssize(devices.all));
    const auto is_failure = [](const Result& it) { return reports::needs_attention(it, false); };
    std::vector<Job> jobs;
    for (const Topic& topic : topics) {
        for (std::size_t i = 0; i < devices.all.size(); ++i) {
            jobs.push_back({.work = [&, i] {
                std::vector<Result> results = Expedition{
                    options, exploring, topic, *devices.all[i], devices.arguments[i], cases}();
                progress->count(std::any_of(results.begin(), results.end(), is_failure));
                return results;
            }});
        }
    }
    catch_interruptions();
    JobPool pool(std::move(jobs), {.threads = threads, .is_last = [&](const Result& it) {
                                       return options.fail_fast && is_failure(it);
                                   }});
    while (caught_signal == 0 && !pool.wait_for(std::chrono::milliseconds(100))) {
        progress->show();
    }
    // An interrupted search hands in what it has found, unless its device hangs.
    pool.wait_for(std::chrono::seconds(2));
    const JobPool::Outcome outcome = pool.stop();
    progress.reset();

    for (const auto& results : outcome.results) {
        if (results) {
            for (const Result& result : *results) {
                report.results.push_back(result);
            }
        } else {
            report.incomplete = outcome.error ? "stopped by an error" : "stopped by --fail-fast";
        }
    }
    run.planned = std::ssize(report.results);
    run.digest = fmt::format("{:016x}", substream(stable_hash("explore"), cases.load()));
    run.seconds = seconds_since(start);
    if (outcome.error && report.results.empty() && caught_signal == 0) {
        throw Error(message_of(outcome.error));
    }
    const std::string preface =
        fmt::format("Explored {}. A result is a cause of failure, or the closest "
                    "call of one aim and dtype.\n\n",
                    reports::counted(cases, "case"));
    if (caught_signal != 0) {
        report.incomplete = "interrupted";
        publish_and_die(outputs, report, preface);
    }
    const int status = outputs.publish(report, preface);
    if (outcome.error) {
        throw Error(message_of(outcome.error));
    }
    return status;
}

} // namespace gradcheck::cli
