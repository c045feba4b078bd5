#include "spec/cases.hpp"

#include "base/core/tensor_spec.hpp"
#include "base/core/text.hpp"
#include "ops/common/op_names.hpp"
#include "spec/limits.hpp"
#include "spec/policies.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::spec {
namespace {

using Type = Field::Type;
using Read = std::function<void(const Field&)>;

/// Reads a key if it is there, and returns whether that met no fault.
bool read_key(const Field& object, std::string_view key, const Read& read) {
    const auto field = object.find(key);
    return !field || object.document().attempt([&] { read(*field); });
}

/// Goes on after a fault in one. A member that is null is an inherited one taken away.
void read_each(const std::vector<Field>& fields, const Read& read) {
    for (const Field& field : fields) {
        if (!field.is(Type::null) || field.key().empty()) {
            field.document().attempt([&] { read(field); });
        }
    }
}

template <class List, class Item> bool contains(const List& list, const Item& item) {
    return std::find(list.begin(), list.end(), item) != list.end();
}

template <class List> Words names_of(const List& list) {
    Words names;
    for (const auto& item : list) {
        names.push_back(item.name);
    }
    return names;
}

[[noreturn]] void refuse_name(const Field& field, std::string_view owner, std::string_view what,
                              const Words& known) {
    const std::string near = suggestion(field.key(), known);
    field.fail(fmt::format("{} has no {} {}{}", owner, what, quote(field.key()),
                           !near.empty()   ? near
                           : known.empty() ? ""
                                           : "; it has " + join(known)));
}

[[noreturn]] void refuse_op(const Field& op, std::span<const std::string> device_ops) {
    const std::string near = suggestion(op.text(), op_names(device_ops));
    op.fail("unknown op " + quote(op.text()) +
            (near.empty() ? "; 'gradcheck ops' lists the catalogue, and any other op needs a "
                            "'graph' or a device that declares it"
                          : near));
}

/// `resolve` would stop at the first misspelt name.
void check_port(const Field& input, const Op* op) {
    if (op != nullptr && !contains(names_of(op->info().inputs), input.key()) &&
        !contains(names_of(op->info().attributes), input.key())) {
        refuse_name(input, op->info().name, "input", names_of(op->info().inputs));
    }
}

Attrs read_attrs(const Field& field, const Op* op) {
    Attrs attrs;
    read_each(field.members(), [&](const Field& attr) {
        if (op != nullptr && !contains(names_of(op->info().attributes), attr.key())) {
            refuse_name(attr, op->info().name, "attribute", names_of(op->info().attributes));
        }
        attrs[attr.key()] = attr.value();
    });
    return attrs;
}

GraphNode read_node(const Field& field) {
    GraphNode node;
    field.allow_keys({"op", "inputs", "attrs", "dtype", "as"});
    node.op = field.at("op").text();
    const auto op = find_op(node.op);
    if (!op) {
        refuse_op(field.at("op"), {});
    }
    read_key(field, "as", [&](const Field& name) { node.name = name.text(); });
    read_key(field, "dtype", [&](const Field& dtype) { node.dtype = dtype.floating_dtype(); });
    read_key(field, "attrs", [&](const Field& attrs) { node.attrs = read_attrs(attrs, op.get()); });
    read_each(field.at("inputs").members(), [&](const Field& input) {
        check_port(input, op.get());
        if (input.is(Type::number)) {
            node.inputs.push_back({.port = input.key(), .number = input.number()});
            return;
        }
        if (!input.is(Type::list) && !input.is(Type::text)) {
            input.expected(
                "the name of an input or of an earlier node, a list of names, or a number");
        }
        node.inputs.push_back({input.key(),
                               input.is(Type::list) ? input.texts() : Words{input.text()},
                               input.is(Type::list)});
    });
    return node;
}

void read_graph(const Field& field, Case& spec) {
    const std::vector<Field> nodes = field.items();
    if (nodes.empty() || nodes.size() > limits::graph_nodes) {
        field.fail(fmt::format("a graph has from 1 to the limit of {} nodes", limits::graph_nodes));
    }
    read_each(nodes, [&](const Field& node) { spec.graph.push_back(read_node(node)); });
}

/// Whether the input goes to a port that takes floating data alone.
bool must_be_floating(const Case& spec, const std::string& input) {
    const auto is_floating_port = [](const std::string& op_name, const std::string& port_name) {
        const auto op = find_op(op_name);
        return op && std::any_of(
                         op->info().inputs.begin(), op->info().inputs.end(), [&](const Port& port) {
                             return port.name == port_name && port.type == Port::Type::floating;
                         });
    };
    for (const GraphNode& node : spec.graph) {
        for (const GraphNode::Argument& argument : node.inputs) {
            if (contains(argument.names, input)) {
                return is_floating_port(node.op, argument.port);
            }
        }
    }
    return is_floating_port(spec.op, input);
}

bool read_dtypes(const Field& keys, Case& spec) {
    return read_key(keys, "dtypes", [&](const Field& field) {
        if (field.items().empty()) {
            field.expected("one or more dtypes");
        }
        std::vector<DType> dtypes;
        read_each(field.items(), [&](const Field& item) {
            if (!contains(dtypes, item.working_dtype())) {
                dtypes.push_back(item.working_dtype());
            }
        });
        if (!dtypes.empty()) {
            spec.dtypes = dtypes;
        }
    });
}

KnownFailure read_known_failure(const Field& field) {
    KnownFailure known;
    field.allow_keys({"device", "dtype", "reason"});
    read_key(field, "device", [&](const Field& device) { known.device = device.text(); });
    read_key(field, "dtype", [&](const Field& dtype) { known.dtype = dtype.working_dtype(); });
    known.reason = field.at("reason").text();
    if (known.reason.find_first_not_of(' ') == std::string::npos) {
        field.at("reason").expected("a reason");
    }
    return known;
}

std::vector<Mode> read_modes(const Field& field) {
    if (field.items().empty()) {
        field.expected("one or more modes");
    }
    std::vector<Mode> modes;
    read_each(field.items(), [&](const Field& item) {
        constexpr std::array choices{Mode::rev, Mode::fwd, Mode::vmap};
        const auto* found =
            std::ranges::find(choices, item.text(), [](Mode it) { return name(it); });
        if (found == choices.end()) {
            item.expected("rev, fwd or vmap");
        }
        if (!contains(modes, *found)) {
            modes.push_back(*found);
        }
    });
    return modes;
}

/// The keys that do not shape the call.
void read_settings(const Field& keys, Case& spec) {
    read_key(keys, "description", [&](const Field& field) { spec.description = field.text(); });
    read_key(keys, "tags", [&](const Field& field) { spec.tags = field.texts(); });
    read_key(keys, "modes", [&](const Field& field) { spec.modes = read_modes(field); });
    read_key(keys, "seed", [&](const Field& field) { spec.seed = field.natural(); });
    read_key(keys, "tolerance",
             [&](const Field& field) { spec.tolerance = read_policy(field, "tolerance"); });
    read_key(keys, "known_failures", [&](const Field& field) {
        read_each(field.items(), [&](const Field& item) {
            spec.known_failures.push_back(read_known_failure(item));
        });
    });
}

void check_sizes(const Call& call) {
    for (const Operand& output : call.outputs) {
        try {
            check_elements(output.shape);
        } catch (const Error& error) {
            throw Error(fmt::format("output {}: {}", quote(output.name), error.what()));
        }
    }
    for (const Node& node : call.nodes) {
        check_sizes(node.call);
    }
}

using Roles = std::map<std::string, TensorRole>;

/// Of a tensor that stands for the operand or for a derivative of it. `named`: the spec names the
/// operand's dtype, which matters where that is the working one too.
TensorRole role_like(const Operand& operand, bool named, const Case& spec) {
    const bool own = named || operand.dtype != spec.dtypes.front();
    return {operand.shape, true, spec.dtypes, own ? std::optional(operand.dtype) : std::nullopt};
}

/// Of every floating input, so that a case can narrow the `wrt` of one that it extends.
Roles input_roles(const Case& spec, const Call& call) {
    Roles roles;
    std::map<std::string, std::size_t> positions;
    for (const Operand& operand : call.inputs) {
        const auto input = std::ranges::find(spec.inputs, operand.port, &Input::name);
        const TensorSpec& tensor = input->tensors.at(positions[operand.port]++);
        if (is_floating(operand.dtype)) {
            roles[operand.name] = role_like(operand, tensor.dtype.has_value(), spec);
        }
    }
    return roles;
}

TensorRole output_role(const Operand& output, const Case& spec) {
    const auto named = std::ranges::find(spec.graph, output.port, &GraphNode::name);
    const GraphNode node = spec.graph.empty()                                  ? GraphNode{spec.op}
                           : spec.outputs.empty() || named == spec.graph.end() ? spec.graph.back()
                                                                               : *named;
    return role_like(output,
                     node.dtype || node.op == "cast" || spec.output_dtypes.contains(output.name) ||
                         spec.output_dtypes.contains(output.port),
                     spec);
}

/// Only a device can say what an op with no definition returns.
TensorRole unknown_output_role(const std::string& name, const Case& spec) {
    TensorRole role{.floating = true, .dtypes = spec.dtypes};
    for (const std::string& key : {name.substr(0, name.find('[')), name}) {
        if (const auto found = spec.output_dtypes.find(key); found != spec.output_dtypes.end()) {
            role.own_dtype = found->second;
        }
    }
    return role;
}

const TensorRole& role_for(const Field& field, std::string_view what, const Roles& roles) {
    const auto found = roles.find(field.key());
    if (found == roles.end()) {
        Words names;
        for (const auto& [name, role] : roles) {
            names.push_back(name);
        }
        refuse_name(field, "the case", what, names);
    }
    return found->second;
}

} // namespace

void CaseReader::read_inputs(const Field& inputs, Case& spec) {
    const auto op = spec.graph.empty() ? find_op(spec.op) : nullptr;
    read_each(inputs.members(), [&](const Field& field) {
        inputs.document().attempt([&] { check_port(field, op.get()); });
        if (field.key().empty() || field.key().find('[') != std::string::npos) {
            field.fail("an input's name is not empty and has no '['");
        }
        Input& input = spec.inputs.emplace_back(Input{field.key(), {}, field.is(Type::list)});
        const TensorRole role{.floating = must_be_floating(spec, input.name),
                              .dtypes = spec.dtypes};
        const std::vector<Field> tensors = input.is_list ? field.items() : std::vector{field};
        if (input.is_list && !tensors.empty() && tensors[0].is(Type::number)) {
            field.expected(R"(a tensor, such as {"shape": [2, 3]} or {"values": [1, 2]})");
        }
        read_each(tensors, [&](const Field& tensor) {
            input.tensors.push_back(tensors_.read(tensor, role));
        });
    });
}

/// Returns whether the op's rules can be applied.
bool CaseReader::read_call(const Field& keys, Case& spec) {
    return keys.document().attempt([&] {
        const bool has_graph = keys.find("graph").has_value();
        if (!has_graph && !keys.find("op")) {
            keys.complain("a case needs an 'op' or a 'graph'");
        }
        read_key(keys, "op", [&](const Field& op) {
            spec.op = op.text();
            if (!has_graph && !find_op(spec.op) && !contains(device_ops_, spec.op)) {
                refuse_op(op, device_ops_);
            }
        });
        read_key(keys, "graph", [&](const Field& graph) { read_graph(graph, spec); });
        read_key(keys, "outputs", [&](const Field& outputs) {
            spec.outputs = outputs.texts();
            if (spec.outputs.empty()) {
                outputs.expected("the names of one or more nodes");
            }
        });
        read_key(keys, "attrs", [&](const Field& attrs) {
            spec.attrs = read_attrs(attrs, has_graph ? nullptr : find_op(spec.op).get());
        });
        read_key(keys, "output_dtypes", [&](const Field& dtypes) {
            read_each(dtypes.members(), [&](const Field& dtype) {
                spec.output_dtypes[dtype.key()] = dtype.floating_dtype();
            });
        });
        read_key(keys, "wrt", [&](const Field& wrt) { spec.wrt = wrt.texts(); });
        read_key(keys, "expect_error", [&](const Field& field) {
            spec.expect_error =
                static_cast<Refusal>(field.choice("kind of error", {"type", "value", "shape"}));
        });
        read_inputs(keys.at("inputs"), spec);
    });
}

/// None if the rules refuse the case, as they may if it expects that.
std::optional<Call> CaseReader::apply_rules(const std::string& name, const Field& keys,
                                            const Case& spec) {
    std::string refusal;
    try {
        Call call = resolve(spec, spec.dtypes.front());
        check_sizes(call);
        return call;
    } catch (const RuleError& error) {
        if (spec.expect_error) {
            return std::nullopt;
        }
        refusal = error.key().empty() ? error.what() : error.key() + ": " + error.what();
    } catch (const Error& error) {
        refusal = error.what();
    }
    if (std::exchange(refused_entry_, keys.identity()) != keys.identity()) {
        refusals_.clear();
    }
    if (!contains(refusals_, refusal)) {
        (name.empty() ? keys : keys.scoped("case " + quote(name))).complain(refusal);
        refusals_.push_back(refusal);
    }
    return std::nullopt;
}

/// The tensors that stand for the call's own, which has the highest order.
void CaseReader::read_slots(const Field& keys, const Call& call, Case& spec) {
    const auto read = [&](const Field& field, const TensorRole& role) {
        TensorSpec tensor = tensors_.read(field, role);
        if (tensor.dtype && !is_discrete(tensor) &&
            (role.own_dtype ? role.own_dtype != tensor.dtype
                            : role.dtypes != std::vector{*tensor.dtype})) {
            field.at("dtype").fail(fmt::format(
                "this tensor has the dtype of its input or output, which is {}; an input's 'dtype' "
                "and the case's 'output_dtypes' change that",
                role.own_dtype ? name(*role.own_dtype) : "the one that the case runs in"));
        }
        tensor.dtype.reset(); // The operand's holds.
        return tensor;
    };
    const bool outputs_known = !call.outputs.empty();
    const Roles inputs = input_roles(spec, call);
    read_key(keys, "grad_outputs", [&](const Field& given) {
        Roles roles;
        for (const Operand& output : call.outputs) {
            if (output.differentiated) {
                roles[output.name] = output_role(output, spec);
            }
        }
        read_each(given.members(), [&](const Field& field) {
            spec.grad_outputs[field.key()] =
                read(field, outputs_known ? role_for(field, "differentiable output", roles)
                                          : unknown_output_role(field.key(), spec));
        });
    });
    read_key(keys, "directions", [&](const Field& given) {
        read_each(given.members(), [&](const Field& field) {
            spec.directions[field.key()] = read(field, role_for(field, "floating input", inputs));
        });
    });
    read_key(keys, "recorded", [&](const Field& given) {
        if (!given.members().empty() && !outputs_known) {
            given.fail("recorded results need an op of the catalogue, or a graph");
        }
        Roles roles;
        for (const Slot& slot : slots(call)) {
            if (slot.order <= spec.order) {
                const bool of_input =
                    slot.kind == Slot::Kind::grad || slot.kind == Slot::Kind::grad2;
                roles[slot.name] = of_input ? inputs.at(call.inputs[slot.operand].name)
                                            : output_role(call.outputs[slot.operand], spec);
            }
        }
        const std::string what =
            spec.order < 2 ? fmt::format("result up to order {}", spec.order) : "result";
        read_each(given.members(), [&](const Field& field) {
            const TensorSpec tensor = read(field, role_for(field, what + " named", roles));
            if (tensor.source != TensorSpec::Source::given &&
                tensor.source != TensorSpec::Source::constant) {
                field.fail("a recorded tensor needs 'values', a 'file' or a 'constant'");
            }
            spec.recorded[field.key()] = tensor;
        });
    });
}

Case CaseReader::read(const std::string& name, const Field& keys) {
    Case spec;
    const bool dtypes_known = read_dtypes(keys, spec);
    const bool complete = read_call(keys, spec);
    read_settings(keys, spec);
    // Still at the highest order, so that what a lower one leaves unused has its meaning.
    const std::optional<Call> call = complete ? apply_rules(name, keys, spec) : std::nullopt;
    read_key(keys, "order", [&](const Field& order) {
        const auto asked = static_cast<int>(order.integer(0, 3));
        if (asked == 3 && call && call->definition) {
            order.fail("the catalogue's derivatives end at order 2; 3 is for a device's own op");
        }
        spec.order = asked;
    });
    if (call) {
        read_slots(keys, *call, spec);
    }
    read_key(keys, "recorded", [&](const Field& recorded) {
        if (!recorded.members().empty() && spec.expect_error) {
            recorded.fail("a case that expects an error has no results");
        }
        if (!recorded.members().empty() && dtypes_known && spec.dtypes.size() != 1) {
            recorded.fail(R"(recorded results need exactly one dtype, as in "dtypes": ["fp32"])");
        }
    });
    return spec;
}

} // namespace gradcheck::spec
