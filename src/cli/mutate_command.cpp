#include "checker/mutate/mutate.hpp"
#include "checker/run/jobs.hpp"
#include "cli/console.hpp"
#include "cli/progress.hpp"
#include "cli/run_flags.hpp"
#include "cli/running.hpp"
#include "cli/saved_failures.hpp"
#include "reports/wording.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace gradcheck::cli {
namespace {

using reports::counted;
using reports::printable;
using Json = nlohmann::ordered_json;

/// One op or graph of the suite.
struct Audited {
    std::vector<Case> cases;
    mutating::Audit audit;
    Device* keeper = nullptr; ///< The first that declares the op.

    [[nodiscard]] Index gaps() const {
        return std::count_if(audit.verdicts.begin(), audit.verdicts.end(),
                             [](const auto& it) { return it.caught_by.empty(); });
    }
};

using Topics = std::map<std::string, Audited>;

/// The case as it would stand in a spec's list.
Json entry_of(const Case& spec) { return Json::parse(spec_text(spec))["cases"][0]; }

std::string text_of(const Topics& topics) {
    std::string text;
    for (const auto& [name, topic] : topics) {
        const Index planted = std::ssize(topic.audit.verdicts);
        text += fmt::format("{}: {} of {} caught by {}\n", printable(name), planted - topic.gaps(),
                            counted(planted, "fault"), counted(std::ssize(topic.cases), "case"));
        for (std::size_t remedy = 0; remedy < topic.audit.remedies.size(); ++remedy) {
            for (const mutating::Verdict& verdict : topic.audit.verdicts) {
                if (verdict.caught_by.empty() && verdict.remedy == remedy) {
                    text += fmt::format("  MISSED {}\n", printable(verdict.text));
                }
            }
            Json entry = entry_of(topic.audit.remedies[remedy]);
            entry.erase("description");
            text += fmt::format("    add {}\n", printable(entry.dump()));
        }
    }
    return text;
}

std::string json_of(const Topics& topics, Index planted, Index gaps) {
    Json faults = Json::array();
    for (const auto& [name, topic] : topics) {
        for (const mutating::Verdict& verdict : topic.audit.verdicts) {
            const bool caught = !verdict.caught_by.empty();
            faults.push_back(
                {{"op", name},
                 {"kind", verdict.kind},
                 {"fault", verdict.text},
                 {"caught_by", caught ? Json(verdict.caught_by) : Json()},
                 {"add", caught ? Json() : entry_of(topic.audit.remedies[verdict.remedy])}});
        }
    }
    const Json report{{"kind", "mutation"},
                      {"version", 1},
                      {"summary", {{"caught", planted - gaps}, {"missed", gaps}}},
                      {"faults", std::move(faults)}};
    return report.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

void audit_all(Topics& topics, const MutateOptions& options, const std::vector<DType>& dtypes,
               const CheckOptions& checking) {
    const int threads = choose_threads(options);
    Progress progress(std::ssize(topics));
    std::vector<Job> jobs;
    for (auto& entry : topics) {
        jobs.push_back({.work = [&] {
            entry.second.audit =
                mutating::audit(entry.second.cases, dtypes, checking, entry.second.keeper);
            progress.count(entry.second.gaps() > 0);
            return std::vector<Result>{};
        }});
    }
    JobPool pool(std::move(jobs), {.threads = threads,
                                   .is_last = [](const Result&) { return false; },
                                   .on_result = [](const Result&) {}});
    while (!pool.wait_for(std::chrono::milliseconds(100))) {
        progress.show();
    }
    if (const auto error = pool.stop().error) {
        throw Error(message_of(error));
    }
}

} // namespace

int mutate_command(const MutateOptions& options) {
    const CheckOptions checking = check_options(options);
    reports::Run run = describe_run(options, checking);
    const reports::Selection& selection = run.selection;
    const Outputs outputs(options.reports);
    if (!options.out.empty()) {
        require_folder(options.out);
    }
    std::vector<DType> dtypes(floating_dtypes.begin(), floating_dtypes.end());
    std::erase_if(dtypes, [&](DType dtype) { return !selection.takes_dtype(dtype); });
    const Devices devices = open_devices(options, run.devices);
    Topics topics;
    for (Case& spec : load_cases(options, options.specs, devices.ops, checking.policy, outputs)) {
        if (!spec.expect_error && selection.takes_case(spec.id, spec.tags)) {
            topics[mutating::topic_of(spec)].cases.push_back(std::move(spec));
        }
    }
    if (topics.empty()) {
        throw Error("no case with tensors is selected, so there is nothing to plant faults in");
    }
    for (auto& [name, topic] : topics) {
        const auto keeper = std::ranges::find_if(devices.all, [&op = name](const Device* device) {
            return std::ranges::count(device->info().ops, op) > 0;
        });
        topic.keeper = keeper == devices.all.end() ? nullptr : *keeper;
    }
    audit_all(topics, options, dtypes, checking);

    Index planted = 0;
    Index gaps = 0;
    for (const auto& [name, topic] : topics) {
        planted += std::ssize(topic.audit.verdicts);
        gaps += topic.gaps();
        for (const Case& remedy :
             options.out.empty() ? std::vector<Case>{} : topic.audit.remedies) {
            save_case(options.out, remedy);
        }
    }
    if (!options.reports.json.empty()) {
        write_whole(options.reports.json, json_of(topics, planted, gaps));
    }
    outputs.print_summary(
        text_of(topics) +
        (gaps == 0 ? fmt::format("\nPASSED: all {} caught\n", counted(planted, "planted fault"))
                   : fmt::format("\nFAILED: {} of {} would be missed\n", gaps,
                                 counted(planted, "planted fault"))));
    return gaps == 0 ? exit_passed : exit_failed;
}

} // namespace gradcheck::cli
