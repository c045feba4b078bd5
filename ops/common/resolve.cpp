#include "base/core/dtype_table.hpp"
#include "base/core/text.hpp"
#include "ops/common/binding.hpp"
#include "ops/common/graph.hpp"
#include "ops/common/op_names.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

void mark_differentiated(const Case& spec, std::vector<Argument>& arguments) {
    std::vector<std::string> names;
    for (Argument& argument : arguments) {
        if (is_floating(argument.operand.dtype)) {
            argument.operand.differentiated = !spec.wrt;
            names.push_back(argument.operand.name);
        }
    }
    for (const std::string& name : spec.wrt.value_or(std::vector<std::string>{})) {
        bool found = false;
        for (auto& [operand, tensor, value] : arguments) {
            if (is_floating(operand.dtype) && (operand.name == name || operand.port == name)) {
                operand.differentiated = found = true;
            }
        }
        if (!found) {
            throw Error(
                fmt::format("wrt names '{}', which is not one of the floating-point inputs ({}){}",
                            name, join(names), suggestion(name, names)));
        }
    }
}

std::vector<Argument> case_arguments(const Case& spec, DType dtype) {
    std::vector<Argument> arguments;
    for (const Input& input : spec.inputs) {
        for (std::size_t i = 0; i < input.tensors.size(); ++i) {
            const TensorSpec& tensor = input.tensors[i];
            Operand operand{member_name(input.name, input.is_list, i), input.name, input.is_list,
                            tensor.dtype.value_or(dtype), tensor.shape};
            operand.memory = tensor.memory;
            require_within_limits(operand, "inputs." + input.name);
            arguments.push_back({std::move(operand), &tensor, arguments.size()});
        }
    }
    mark_differentiated(spec, arguments);
    return arguments;
}

/// Whether the op's rules give its result a dtype of their own, as those of a cast do.
bool chooses_dtype(const Call& call) {
    return call.definition &&
           std::ranges::count(call.definition->info().attributes, "to", &Attribute::name) > 0;
}

void set_dtype(const Call& call, Operand& output, DType dtype) {
    if (!is_floating(dtype)) {
        throw Error(
            fmt::format("'{}' is floating-point, so it cannot be {}", output.name, name(dtype)));
    }
    if (chooses_dtype(call) && dtype != output.dtype) {
        throw Error(fmt::format("{} makes '{}' {}, so it cannot be {}", call.op, output.name,
                                name(output.dtype), name(dtype)));
    }
    output.dtype = dtype;
}

/// The widest of the floating inputs' dtypes. Nothing computes in fp8, so that alone gives fp32.
DType promoted(const Call& call) {
    std::optional<DType> widest;
    for (const Operand& input : call.inputs) {
        if (is_working(input.dtype) && (!widest || is_wider(input.dtype, *widest))) {
            widest = input.dtype;
        }
    }
    return widest.value_or(DType::fp32);
}

/// A graph's outputs are its nodes' too.
void apply_output_dtypes(const Case& spec, Call& call) {
    for (const auto& [key, dtype] : spec.output_dtypes) {
        std::vector<std::string> names;
        for (std::size_t i = 0; i < call.outputs.size(); ++i) {
            Operand& output = call.outputs[i];
            names.push_back(output.name);
            if (output.name != key &&
                (output.port != key || spec.output_dtypes.contains(output.name))) {
                continue;
            }
            set_dtype(call, output, dtype);
            for (Node& node : call.nodes) {
                if (const std::size_t own = call.output_values[i] - node.first_value;
                    own < node.call.outputs.size()) {
                    set_dtype(node.call, node.call.outputs[own], dtype);
                }
            }
        }
        if (std::ranges::count(names, key) +
                std::ranges::count(call.outputs, key, &Operand::port) ==
            0) {
            throw Error(
                fmt::format("output_dtypes names '{}', which is not one of the outputs ({}){}", key,
                            join(names), suggestion(key, names)));
        }
    }
}

class GraphBuilder {
  public:
    GraphBuilder(Call& graph, std::vector<Argument> inputs)
        : graph_(&graph), values_(std::move(inputs)) {
        for (const Argument& input : values_) {
            names_[input.operand.port].push_back(input.value);
        }
    }

    void add(const GraphNode& node, int order, bool is_last) {
        std::vector<Argument> arguments;
        for (const GraphNode::Argument& given : node.inputs) {
            std::size_t position = 0;
            for (const std::string& name : given.names) {
                for (const std::size_t value : values_named(name)) {
                    Argument& argument = arguments.emplace_back(values_[value]);
                    argument.operand.port = given.port;
                    argument.operand.in_list = given.is_list || argument.operand.in_list;
                    argument.operand.name =
                        member_name(given.port, argument.operand.in_list, position++);
                }
            }
        }
        Node added{node.name,
                   bind_op(catalogue_op(node.op), graph_->dtype, order, arguments, node.attrs),
                   {},
                   values_.size()};
        for (Operand& output : added.call.outputs) {
            if (node.dtype) {
                set_dtype(added.call, output, *node.dtype);
            } else if (!is_last && !chooses_dtype(added.call)) {
                output.dtype = promoted(added.call);
            }
        }
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            added.arguments.push_back(arguments[i].value);
            narrow_domain(arguments[i].value, added.call.inputs[i]);
        }
        if (!node.name.empty() && names_.contains(node.name)) {
            throw Error(fmt::format("'{}' already names an input or an earlier node", node.name));
        }
        for (const Operand& output : added.call.outputs) {
            if (output.role == Operand::Role::data && !node.name.empty()) {
                names_[node.name].push_back(values_.size());
            }
            values_.push_back({output, nullptr, values_.size()});
        }
        graph_->nodes.push_back(std::move(added));
    }

    /// The last node's outputs, and then whatever any node draws.
    void add_outputs() {
        const Node& last = graph_->nodes.back();
        for (std::size_t value = last.first_value; value < values_.size(); ++value) {
            if (values_[value].operand.role == Operand::Role::data) {
                expose(value, "");
            }
        }
        for (const Node& node : graph_->nodes) {
            for (std::size_t i = 0; i < node.call.outputs.size(); ++i) {
                if (node.call.outputs[i].draw) {
                    expose(node.first_value + i, &node == &last ? "" : node.name + ".");
                }
            }
        }
    }

  private:
    [[nodiscard]] const std::vector<std::size_t>& values_named(const std::string& name) const {
        if (const auto found = names_.find(name); found != names_.end()) {
            return found->second;
        }
        std::vector<std::string> known;
        for (const auto& [other, values] : names_) {
            known.push_back(other);
        }
        throw Error(fmt::format("'{}' is neither an input nor an earlier node{}", name,
                                suggestion(name, known)));
    }

    /// An input is drawn where every node that reads it is defined.
    void narrow_domain(std::size_t value, const Operand& use) {
        if (value >= graph_->inputs.size()) {
            return;
        }
        Domain& domain = graph_->inputs[value].domain;
        const bool first = std::count(used_.begin(), used_.end(), value) == 0;
        domain = first ? use.domain
                       : Domain{std::max(domain.low, use.domain.low),
                                std::min(domain.high, use.domain.high)};
        used_.push_back(value);
    }

    void expose(std::size_t value, const std::string& prefix) {
        Operand& output = graph_->outputs.emplace_back(values_[value].operand);
        output.name.insert(0, prefix);
        output.port.insert(0, prefix);
        graph_->output_values.push_back(value);
    }

    Call* graph_;
    std::vector<Argument> values_;
    std::map<std::string, std::vector<std::size_t>> names_;
    std::vector<std::size_t> used_;
};

void build_graph(const Case& spec, std::vector<Argument> inputs, Call& graph) {
    GraphBuilder builder(graph, std::move(inputs));
    for (std::size_t n = 0; n < spec.graph.size(); ++n) {
        try {
            builder.add(spec.graph[n], spec.order, n + 1 == spec.graph.size());
        } catch (const RuleError& error) {
            throw RuleError(error.refusal(), fmt::format("graph[{}].{}", n, error.key()),
                            error.what());
        } catch (const Error& error) {
            throw Error(fmt::format("graph[{}]: {}", n, error.what()));
        }
    }
    builder.add_outputs();
    graph.definition = graph_op();
    graph.order = graph.nodes.back().call.order;
}

} // namespace

Call resolve(const Case& spec, DType dtype) {
    if (!is_working(dtype)) {
        throw Error(
            fmt::format("a case cannot run in {}; give that dtype to its tensors", name(dtype)));
    }
    std::vector<Argument> arguments = case_arguments(spec, dtype);
    const std::shared_ptr<const Op> op = find_op(spec.op);
    if (op && !spec.graph.empty()) {
        throw Error(fmt::format(
            "'{}' is in the catalogue, so a graph cannot define it; give the graph another name",
            spec.op));
    }
    Call call{spec.op.empty() ? std::string(unnamed_graph) : spec.op, nullptr, dtype, 0,
              spec.attrs};
    if (op) {
        call = bind_op(op, dtype, spec.order, arguments, spec.attrs);
    } else {
        for (const Argument& argument : arguments) {
            call.inputs.push_back(argument.operand);
            call.order = argument.operand.differentiated ? spec.order : call.order;
        }
    }
    if (!spec.graph.empty()) {
        build_graph(spec, std::move(arguments), call);
    }
    if (call.definition) {
        apply_output_dtypes(spec, call);
    }
    for (Operand& output : call.outputs) {
        if (const auto given = spec.grad_outputs.find(output.name);
            given != spec.grad_outputs.end()) {
            output.memory = given->second.memory;
            if (call.order > 0 && output.memory.kind == Memory::Kind::permuted &&
                output.memory.axes.size() != output.shape.size()) {
                throw Error(fmt::format("grad_outputs.{}: the axes {} do not fit its shape, {}",
                                        output.name, to_string(output.memory.axes),
                                        to_string(output.shape)));
            }
        }
    }
    return call;
}

} // namespace gradcheck
