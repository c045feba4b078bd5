#include "base/core/dtype_table.hpp"
#include "base/core/rounding.hpp"
#include "base/core/text.hpp"
#include "ops/common/binding.hpp"
#include "ops/common/graph.hpp"
#include "ops/common/op_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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
DType promoted(const std::vector<Operand>& inputs) {
    std::optional<DType> widest;
    for (const Operand& input : inputs) {
        if (is_working(input.dtype) && (!widest || is_wider(input.dtype, *widest))) {
            widest = input.dtype;
        }
    }
    return widest.value_or(DType::fp32);
}

/// The working dtype if that holds the number, so that the call need not be mixed. Otherwise it has
/// at least an accumulator's digits, and is within range.
DType dtype_for_number(double number, DType working, DType beside) {
    if (round_to(working, number) == number) {
        return working;
    }
    const Format& single = format_of(DType::fp32);
    const bool in_range =
        std::abs(number) >= single.smallest_normal && std::abs(number) <= single.largest;
    return in_range && beside != DType::fp64 ? DType::fp32 : DType::fp64;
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
    GraphBuilder(const Case& spec, Call& graph, std::vector<Argument> inputs)
        : spec_(&spec), graph_(&graph), values_(std::move(inputs)) {
        for (const Argument& input : values_) {
            names_[input.operand.port].push_back(input.value);
        }
    }

    void add(const GraphNode& node) {
        std::vector<Argument> arguments;
        std::vector<Operand> tensors;
        for (const GraphNode::Argument& given : node.inputs) {
            std::size_t position = 0;
            for (const std::string& name : given.names) {
                for (const std::size_t value : values_named(name)) {
                    Argument& argument = arguments.emplace_back(values_[value]);
                    argument.operand.port = given.port;
                    argument.operand.in_list = given.is_list || argument.operand.in_list;
                    argument.operand.name =
                        member_name(given.port, argument.operand.in_list, position++);
                    tensors.push_back(argument.operand);
                }
            }
        }
        // A number promotes nothing.
        const DType widest = promoted(tensors);
        for (const GraphNode::Argument& given : node.inputs) {
            if (given.number) {
                arguments.push_back(add_number(given.port, *given.number, widest));
            }
        }
        Node added{
            node.name,
            bind_op(catalogue_op(node.op), graph_->dtype, spec_->order, arguments, node.attrs),
            {},
            values_.size()};
        set_dtypes(node, widest, added.call);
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

    /// The results of the named nodes or else of the last, and then whatever any node draws.
    void add_outputs() {
        const Node& last = graph_->nodes.back();
        if (spec_->outputs.empty()) {
            expose_results(last);
        }
        for (const std::string& name : spec_->outputs) {
            expose_results(output_node(name));
        }
        for (const Node& node : graph_->nodes) {
            for (std::size_t i = 0; i < node.call.outputs.size(); ++i) {
                if (node.call.outputs[i].draw) {
                    const bool plain = &node == &last && spec_->outputs.empty();
                    expose(node.first_value + i, plain ? "" : node.name + ".");
                }
            }
        }
    }

  private:
    Argument add_number(const std::string& port, double number, DType beside) {
        if (!std::isfinite(number)) {
            throw Error(fmt::format("the number for '{}' has to be finite", port));
        }
        if (std::ranges::none_of(graph_->inputs, is_floating, &Operand::dtype)) {
            throw Error("a graph with a number needs a floating-point input");
        }
        const DType widest = graph_->dtype == DType::fp64 ? DType::fp64 : beside;
        const Operand operand{port, port, false, dtype_for_number(number, graph_->dtype, widest)};
        const Call call{.op = "number",
                        .dtype = graph_->dtype,
                        .attrs = {{"value", number}},
                        .outputs = {operand}};
        graph_->nodes.push_back({"", call, {}, values_.size()});
        return values_.emplace_back(Argument{operand, nullptr, values_.size()});
    }

    /// An output has the working dtype, unless the case names another. Later nodes read it so.
    void set_dtypes(const GraphNode& node, DType widest, Call& call) const {
        const bool is_named = std::ranges::count(spec_->outputs, node.name) > 0;
        const bool is_output = spec_->outputs.empty() ? &node == &spec_->graph.back() : is_named;
        for (Operand& output : call.outputs) {
            if (node.dtype) {
                set_dtype(call, output, *node.dtype);
            } else if (!is_output && !chooses_dtype(call)) {
                output.dtype = widest;
            }
            for (const std::string& key : {node.name, renamed(output, node.name).name}) {
                if (const auto given = spec_->output_dtypes.find(key);
                    is_named && output.role == Operand::Role::data &&
                    given != spec_->output_dtypes.end()) {
                    set_dtype(call, output, given->second);
                }
            }
        }
    }

    static Operand renamed(Operand output, const std::string& port) {
        output.name.replace(0, output.port.size(), port);
        output.port = port;
        return output;
    }

    [[nodiscard]] const Node& output_node(const std::string& name) const {
        std::vector<std::string> known;
        for (const GraphNode& node : spec_->graph) {
            if (!node.name.empty()) {
                known.push_back(node.name);
            }
        }
        if (std::ranges::count(known, name) == 0) {
            throw Error(fmt::format("outputs names '{}', which is not one of the nodes ({}){}",
                                    name, join(known), suggestion(name, known)));
        }
        if (std::ranges::count(spec_->outputs, name) > 1) {
            throw Error(fmt::format("outputs names '{}' twice", name));
        }
        if (name.find_first_of(".[") != std::string::npos) {
            throw Error(fmt::format("an output's name has no '.' and no '[', but '{}' has", name));
        }
        return *std::ranges::find(graph_->nodes, name, &Node::name);
    }

    void expose_results(const Node& node) {
        for (std::size_t i = 0; i < node.call.outputs.size(); ++i) {
            if (node.call.outputs[i].role != Operand::Role::data) {
                continue;
            }
            expose(node.first_value + i, "");
            if (!spec_->outputs.empty()) {
                graph_->outputs.back() = renamed(graph_->outputs.back(), node.name);
            }
        }
        graph_->order = std::max(graph_->order, node.call.order);
    }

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

    const Case* spec_;
    Call* graph_;
    std::vector<Argument> values_;
    std::map<std::string, std::vector<std::size_t>> names_;
    std::vector<std::size_t> used_;
};

void build_graph(const Case& spec, std::vector<Argument> inputs, Call& graph) {
    GraphBuilder builder(spec, graph, std::move(inputs));
    for (std::size_t n = 0; n < spec.graph.size(); ++n) {
        try {
            builder.add(spec.graph[n]);
        } catch (const RuleError& error) {
            throw RuleError(error.refusal(), fmt::format("graph[{}].{}", n, error.key()),
                            error.what());
        } catch (const Error& error) {
            throw Error(fmt::format("graph[{}]: {}", n, error.what()));
        }
    }
    graph.order = 0;
    builder.add_outputs();
    graph.definition = graph_op();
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
    if (spec.order > 2 && (op || !spec.graph.empty())) {
        throw Error("the catalogue's derivatives end at order 2");
    }
    if (op) {
        call = bind_op(op, dtype, spec.order, arguments, spec.attrs);
    } else {
        for (const Argument& argument : arguments) {
            call.inputs.push_back(argument.operand);
            call.order = argument.operand.differentiated ? std::min(spec.order, 2) : call.order;
        }
    }
    if (!spec.graph.empty()) {
        build_graph(spec, std::move(arguments), call);
    } else if (!spec.outputs.empty()) {
        throw Error("outputs names nodes, so it needs a graph");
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
