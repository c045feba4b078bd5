#include "ops/common/op_names.hpp"

#include "base/core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace gradcheck {

std::vector<std::string> op_names(std::span<const std::string> own_ops) {
    std::vector<std::string> names;
    for (const auto& op : catalogue()) {
        names.push_back(op->info().name);
    }
    names.insert(names.end(), own_ops.begin(), own_ops.end());
    return names;
}

std::shared_ptr<const Op> catalogue_op(const std::string& name) {
    if (auto op = find_op(name)) {
        return op;
    }
    throw Error(fmt::format("there is no op '{}'{}", name, suggestion(name, op_names())));
}

std::vector<std::string> own_ops_of(std::span<const Case> cases,
                                    std::span<const std::string> device_ops) {
    std::set<std::string> names(device_ops.begin(), device_ops.end());
    for (const Case& spec : cases) {
        if (!spec.graph.empty() && !spec.op.empty()) {
            names.insert(spec.op);
        }
    }
    return {names.begin(), names.end()};
}

std::vector<std::string> vet_policy_ops(const Policy& policy,
                                        std::span<const std::string> own_ops) {
    std::vector<std::string> unknown;
    for (const PolicyRule& rule : policy.rules) {
        for (const std::string& op : rule.ops) {
            if (find_op(op) || op == unnamed_graph || std::ranges::count(own_ops, op) > 0 ||
                std::ranges::count(unknown, op) > 0) {
                continue;
            }
            const std::vector<std::string> known = op_names(own_ops);
            // As relu6 and add_rms_norm are.
            const bool derived = std::ranges::any_of(known, [&](const std::string& name) {
                return op.starts_with(name) || op.ends_with("_" + name);
            });
            if (const std::string near = suggestion(op, known); !near.empty() && !derived) {
                throw Error(fmt::format("{}: 'ops' names '{}', which is no op of the catalogue, "
                                        "the cases or the devices{}",
                                        policy.name, op, near));
            }
            unknown.push_back(op);
        }
    }
    return unknown;
}

} // namespace gradcheck
