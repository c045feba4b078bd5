#include "base/core/text.hpp"
#include "checker/run/execute.hpp"
#include "checker/run/own_ops.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/outputs.hpp"
#include "reports/wording.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

namespace gradcheck::cli {
namespace {

using reports::printable;

/// By dtype. None if there was no case to ask about.
using Row = std::array<std::optional<Support>, floating_dtypes.size()>;

struct Coverage {
    std::string argument;
    std::shared_ptr<Device> device; ///< Null if it does not open.
    std::string failure;
    std::map<std::string, Row> ops;
};

Support ask(Device& device, const Case& spec, DType dtype) {
    try {
        Call call = resolve(spec, dtype);
        if (!call.definition) {
            call = with_outputs_from(device, spec, call);
        }
        Support support = support_for(device, call);
        support.order = std::min(support.order, call.order);
        return support;
    } catch (const std::runtime_error& error) {
        return {.reason = error.what()};
    }
}

/// A device answers about concrete calls, so an op's entry is its best answer among the cases.
void survey(Coverage& coverage, const std::vector<Case>& cases) {
    for (const std::string& op : coverage.device->info().ops) {
        coverage.ops[op];
    }
    for (const Case& spec : cases) {
        const auto row = coverage.ops.find(spec.op);
        if (row == coverage.ops.end() || spec.expect_error) {
            continue;
        }
        for (std::size_t i = 0; i < floating_dtypes.size(); ++i) {
            std::optional<Support>& best = row->second[i];
            if (!best || best->order < 2) {
                Support support = ask(*coverage.device, spec, floating_dtypes[i]);
                if (!best || support.order > best->order) {
                    best = std::move(support);
                }
            }
        }
    }
}

/// The words after `prefix`, continued under themselves.
std::string wrapped(const std::string& prefix, const std::vector<std::string>& words) {
    constexpr std::size_t width = 100;
    std::string text;
    std::string line = prefix;
    for (const std::string& word : words) {
        if (line.size() > prefix.size() && line.size() + word.size() >= width) {
            text += std::exchange(line, std::string(prefix.size(), ' ')) + "\n";
        }
        line += " " + printable(word);
    }
    return text + line + "\n";
}

std::string as_text(const Coverage& coverage) {
    if (!coverage.device) {
        const std::string_view failure = coverage.failure;
        return fmt::format("{}: not available\n{}", printable(coverage.argument),
                           reports::indented(failure, "  "));
    }
    // Ops that are covered alike share a line.
    std::map<std::string, std::vector<std::string>, std::greater<>> lines;
    for (const auto& [op, row] : coverage.ops) {
        std::string cells;
        for (const std::optional<Support>& cell : row) {
            cells += fmt::format("{:>6}", !cell             ? "?"
                                          : cell->order < 0 ? "-"
                                                            : std::to_string(cell->order));
        }
        lines[cells].push_back(op);
    }
    const DeviceInfo& info = coverage.device->info();
    std::string text =
        printable(info.name + (info.description.empty() ? "" : ": " + info.description)) + "\n";
    for (const DType dtype : floating_dtypes) {
        text += fmt::format("{:>6}", name(dtype));
    }
    text += "   ops\n";
    for (const auto& [cells, ops] : lines) {
        text += wrapped(cells + "  ", ops);
    }
    return text;
}

nlohmann::ordered_json as_json(const Coverage& coverage) {
    if (!coverage.device) {
        return {{"name", coverage.argument}, {"available", false}, {"message", coverage.failure}};
    }
    auto ops = nlohmann::ordered_json::object();
    for (const auto& [op, row] : coverage.ops) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            auto& cell = ops[op][std::string(name(floating_dtypes[i]))];
            if (row[i]) {
                cell = {{"order", row[i]->order}, {"strides", row[i]->strides}};
                if (row[i]->order < 2) {
                    cell["reason"] = row[i]->reason;
                }
            }
        }
    }
    const DeviceInfo& info = coverage.device->info();
    return {{"name", info.name},
            {"available", true},
            {"description", info.description},
            {"deterministic", info.deterministic},
            {"policy", nlohmann::ordered_json::parse(policy_text(info.policy))},
            {"ops", ops}};
}

} // namespace

int devices_command(const DevicesOptions& options) {
    if (options.json.ends_with(".so") || options.json.ends_with(".py") ||
        std::ranges::count(device_names(), options.json) > 0) {
        throw Error(fmt::format(
            "--json {}: this would write a file of that name; put devices before --json",
            options.json));
    }
    if (!options.json.empty()) {
        require_writable(options.json);
    }
    std::vector<Coverage> all;
    std::vector<std::string> declared;
    for (const std::string& argument : options.devices.empty() ? device_names() : options.devices) {
        Coverage& coverage = all.emplace_back(Coverage{argument});
        try {
            coverage.device = open_device(argument, options.device);
            const auto& ops = coverage.device->info().ops;
            declared.insert(declared.end(), ops.begin(), ops.end());
        } catch (const Error& error) {
            if (!options.devices.empty()) {
                throw;
            }
            coverage.failure = error.what();
        }
    }
    const std::vector<Case> cases = load_specs(
        options.specs.empty() ? std::vector<std::string>{"@shipped/ops"} : options.specs, declared);

    std::string text;
    nlohmann::ordered_json json{{"kind", "devices"}, {"version", 1}};
    for (Coverage& coverage : all) {
        if (coverage.device) {
            survey(coverage, cases);
        }
        text += as_text(coverage) + "\n";
        json["devices"].push_back(as_json(coverage));
    }
    const std::string dumped =
        json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
    if (options.json == "-") {
        print(dumped);
        return exit_passed;
    }
    if (!options.json.empty()) {
        write_whole(options.json, dumped);
    }
    print(text +
          "2: to the double backward; 1: to the backward; 0: the forward only; -: not at all;\n"
          "?: no case to ask about (see --spec).\n");
    return exit_passed;
}

} // namespace gradcheck::cli
