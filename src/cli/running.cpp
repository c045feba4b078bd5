#include "cli/running.hpp"

#include "base/core/parallel.hpp"
#include "base/core/text.hpp"
#include "checker/run/available_memory.hpp"
#include "cli/console.hpp"
#include "cli/signals.hpp"
#include "ops/common/op_names.hpp"
#include "reports/wording.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradcheck::cli {

using reports::printable;

double seconds_since(Clock::time_point start) {
    return static_cast<double>((Clock::now() - start) / std::chrono::microseconds(1)) / 1e6;
}

int choose_threads(const RunOptions& options) {
    const int threads = fit_threads_to_ulimit(options.jobs > 0 ? options.jobs : available_cores());
    limit_threads(std::min(threads, available_cores()));
    return threads;
}

Devices open_devices(const RunOptions& options, std::vector<reports::DeviceRecord>& records) {
    Devices devices;
    for (const std::string& argument :
         options.devices.empty() ? std::vector<std::string>{"cpu"} : options.devices) {
        if (std::any_of(records.begin(), records.end(),
                        [&](const auto& record) { return record.argument == argument; })) {
            continue;
        }
        if (argument == reports::recorded_device) {
            records.push_back({argument, argument, "the values that the specs record"});
            continue;
        }
        const auto& device = devices.owned.emplace_back(open_device(argument, options.device));
        const DeviceInfo& info = device->info();
        if (info.name == reports::recorded_device || info.name == reports::reference_device ||
            std::any_of(records.begin(), records.end(),
                        [&](const auto& record) { return record.name == info.name; })) {
            throw Error(printable(fmt::format(
                "--device {}: its name, '{}', is taken, and results are told apart by that name",
                argument, info.name)));
        }
        records.push_back({info.name, argument, info.description});
        devices.all.push_back(device.get());
        devices.arguments.push_back(argument);
        devices.ops.insert(devices.ops.end(), info.ops.begin(), info.ops.end());
    }
    return devices;
}

std::vector<Case> load_cases(const RunOptions& options, std::span<const std::string> paths,
                             std::span<const std::string> device_ops, const Policy& policy,
                             const Outputs& outputs) {
    std::vector<Case> cases = load_specs(paths, device_ops);
    std::set<std::string> inputs(options.policies.begin(), options.policies.end());
    for (const Case& spec : cases) {
        inputs.insert(spec.file);
    }
    for (const std::string& file : inputs) {
        outputs.spare(file);
    }
    const std::string named = join(options.policies);
    for (const std::string& op :
         vet_policy_ops({named, policy.rules}, own_ops_of(cases, device_ops))) {
        print_error(
            fmt::format("note: {}: 'ops' names '{}', which this run does not know", named, op));
    }
    return cases;
}

std::string message_of(const std::exception_ptr& error) {
    try {
        std::rethrow_exception(error);
    } catch (const std::bad_alloc&) {
        return "out of memory";
    } catch (const std::exception& thrown) {
        return thrown.what();
    }
}

void publish_and_die(const Outputs& outputs, const reports::Report& report,
                     const std::string& preface) {
    // Running cases cannot be cut short, so nothing waits for them.
    try {
        static_cast<void>(outputs.publish(report, preface));
    } catch (const std::exception&) {
        print_error(message_of(std::current_exception()));
    }
    die_by(caught_signal);
}

} // namespace gradcheck::cli
