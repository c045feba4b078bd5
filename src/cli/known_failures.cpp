#include "cli/known_failures.hpp"

#include "base/core/text.hpp"
#include "cli/console.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace gradcheck::cli {
namespace {

/// The names under which the case's results are reported.
std::vector<std::string> devices_of(const Case& spec, const reports::Run& run) {
    std::vector<std::string> names;
    for (const reports::DeviceRecord& device : run.devices) {
        names.push_back(device.name);
    }
    if (!spec.recorded.empty()) {
        names.emplace_back(reports::recorded_device);
    }
    if (spec.expect_error) {
        names.emplace_back(reports::reference_device);
    }
    return names;
}

/// Why the known failure can match no result; empty if it can.
std::string why_idle(const KnownFailure& known, const Case& spec, const reports::Run& run) {
    if (known.dtype && std::ranges::count(spec.dtypes, *known.dtype) == 0) {
        return fmt::format("the dtype {}, which is not among the case's", name(*known.dtype));
    }
    const std::vector<std::string> devices = devices_of(spec, run);
    if (!known.device || std::ranges::count(devices, *known.device) > 0) {
        return "";
    }
    // A device goes by the name that it declares, and not by its file's.
    const auto by_file =
        std::ranges::find(run.devices, *known.device, &reports::DeviceRecord::argument);
    return fmt::format("the device '{}', which is not in this run ({}){}", *known.device,
                       join(devices),
                       by_file != run.devices.end() ? "; did you mean '" + by_file->name + "'?"
                                                    : suggestion(*known.device, devices));
}

} // namespace

void note_idle_known_failures(const std::vector<Case>& cases, const reports::Run& run) {
    std::map<std::string, std::vector<const Case*>> by_cause;
    for (const Case& spec : cases) {
        if (!run.selection.takes_case(spec.id, spec.tags)) {
            continue;
        }
        for (const KnownFailure& known : spec.known_failures) {
            if (const std::string cause = why_idle(known, spec, run); !cause.empty()) {
                auto& listed = by_cause[cause];
                if (listed.empty() || listed.back() != &spec) {
                    listed.push_back(&spec);
                }
            }
        }
    }
    for (const auto& [cause, listed] : by_cause) {
        const Index more = std::ssize(listed) - 1;
        print_error(reports::printable(
            fmt::format("note: a known failure of {}{} names {}", listed.front()->id,
                        more == 0 ? "" : " and " + reports::counted(more, "more case"), cause)));
    }
}

} // namespace gradcheck::cli
