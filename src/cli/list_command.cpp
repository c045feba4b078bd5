#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "devices/open.hpp"
#include "reports/selection.hpp"
#include "reports/wording.hpp"

#include <gradcheck/spec.hpp>

namespace gradcheck::cli {

int list_command(const RunOptions& options) {
    std::vector<std::string> device_ops;
    for (const std::string& name : options.devices) {
        if (name != "recorded") {
            const auto device = open_device(name, options.device);
            device_ops.insert(device_ops.end(), device->info().ops.begin(),
                              device->info().ops.end());
        }
    }
    const reports::Selection selection{options.filters, options.cases, options.tags};
    std::string ids;
    for (const Case& spec : load_specs(options.specs, device_ops)) {
        if (selection.takes_case(spec.id, spec.tags)) {
            ids += reports::printable(spec.id) + "\n";
        }
    }
    if (ids.empty()) {
        throw Error("no case is selected");
    }
    print(ids);
    return exit_passed;
}

} // namespace gradcheck::cli
