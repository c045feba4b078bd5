#include "cli/plan.hpp"

#include "base/core/random.hpp"
#include "base/core/text.hpp"
#include "cli/console.hpp"
#include "reports/wording.hpp"
#include "spec/write.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::cli {
namespace {

using reports::printable;
using reports::shell_word;

std::vector<Task> tasks_of(const Case& spec, Index devices, const reports::Selection& selection) {
    std::vector<Task> tasks;
    if (spec.expect_error) {
        if (devices > 0) {
            tasks.push_back({&spec, Task::Kind::refusal});
        }
        return tasks;
    }
    for (const DType dtype : spec.dtypes) {
        if (!selection.takes_dtype(dtype)) {
            continue;
        }
        if (devices > 0) {
            tasks.push_back({&spec, Task::Kind::devices, dtype, 0, devices});
        }
        if (!spec.recorded.empty()) {
            tasks.push_back({&spec, Task::Kind::recorded, dtype});
        }
    }
    return tasks;
}

std::string why_empty(const std::vector<Case>& cases, Index devices,
                      const reports::Selection& selection) {
    if (cases.empty()) {
        return "the specs have no case";
    }
    const auto any_taken_by = [&](const reports::Selection& flags) {
        return std::any_of(cases.begin(), cases.end(),
                           [&](const Case& spec) { return flags.takes_case(spec.id, spec.tags); });
    };
    if (!any_taken_by({.filters = selection.filters, .cases = selection.cases})) {
        const std::string wanted =
            selection.filters.empty() ? selection.cases[0] : selection.filters[0];
        const bool within =
            !selection.filters.empty() && any_taken_by({.filters = {"*" + wanted + "*"}});
        return fmt::format("no case id matches {}; {}", shell_word(wanted),
                           within ? "a filter matches the whole id, so try " +
                                        shell_word("*" + wanted + "*")
                                  : "'gradcheck list' prints the ids, such as " + cases[0].id);
    }
    if (!any_taken_by(selection)) {
        std::vector<std::string> tags;
        for (const Case& spec : cases) {
            tags.insert(tags.end(), spec.tags.begin(), spec.tags.end());
        }
        return fmt::format("no selected case has the tag '{}'{}", join(selection.tags, "' or '"),
                           suggestion(selection.tags[0], tags));
    }
    return devices == 0 ? "no selected case has recorded values in a selected dtype"
                        : "no selected case asks for a dtype that --dtype names";
}

/// One value that selects nothing would otherwise hide behind the others.
void note_idle_values(const std::vector<Case>& cases, const reports::Selection& selection) {
    using reports::Selection;
    for (const auto& [flag, values] : {std::pair{"--filter", &Selection::filters},
                                       {"--case", &Selection::cases},
                                       {"--tag", &Selection::tags}}) {
        for (const std::string& value : selection.*values) {
            Selection alone;
            alone.*values = {value};
            if (std::ranges::none_of(cases, [&](const Case& spec) {
                    return alone.takes_case(spec.id, spec.tags);
                })) {
                print_error(fmt::format("note: {} {} selects no case", flag, shell_word(value)));
            }
        }
    }
}

} // namespace

std::vector<Task> plan(const std::vector<Case>& cases, Index devices, reports::Run& run) {
    std::vector<Task> chosen;
    std::uint64_t digest = 0;
    run.planned = 0;
    for (const Case& spec : cases) {
        if (!run.selection.takes_case(spec.id, spec.tags)) {
            continue;
        }
        digest = substream(substream(digest, spec.id), spec::case_summary(spec));
        for (Task task : tasks_of(spec, devices, run.selection)) {
            task.position = run.planned;
            run.planned += task.results;
            if (!run.shard || run.shard->holds(spec.id)) {
                chosen.push_back(task);
            }
        }
    }
    if (run.planned == 0) {
        throw Error("nothing to check: " + printable(why_empty(cases, devices, run.selection)));
    }
    note_idle_values(cases, run.selection);
    run.digest = fmt::format("{:016x}", digest);
    return chosen;
}

} // namespace gradcheck::cli
