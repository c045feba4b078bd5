#include "ops/common/graph.hpp"

#include "base/array/body.hpp"
#include "base/array/boundaries.hpp"
#include "base/array/passes.hpp"
#include "base/core/graph_passes.hpp"
#include "base/core/grid.hpp"

#include <algorithm>
#include <optional>

namespace gradcheck {
namespace {

/// For each of a node's drawn outputs, its position among the graph's inputs and draws.
std::vector<std::size_t> draws_of(const Call& graph, const Node& node) {
    std::vector<std::size_t> positions;
    std::size_t next = graph.inputs.size();
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
        const std::size_t value = graph.output_values[i];
        if (graph.outputs[i].draw && value >= node.first_value &&
            value < node.first_value + node.call.outputs.size()) {
            positions.push_back(next);
        }
        next += graph.outputs[i].draw ? 1 : 0;
    }
    return positions;
}

/// A sum starts with its first term, since 0 + -0 would lose the sign that a pole shows.
using Sums = std::vector<std::optional<Real>>;

/// A node's view of the graph's numbers.
class NodeTerms : public Terms {
  public:
    NodeTerms(const Call& graph, const Node& node, Terms& outer, std::vector<Sums>& values)
        : graph_(&graph), node_(&node), outer_(&outer), values_(&values),
          draws_(draws_of(graph, node)) {}

    Real read(std::size_t input, Index position) override {
        if (input >= node_->arguments.size()) {
            return outer_->read(draws_[input - node_->arguments.size()], position);
        }
        const std::size_t value = node_->arguments[input];
        return value < graph_->inputs.size() ? outer_->read(value, position)
                                             : (*values_)[value][position].value_or(0);
    }

    void add(std::size_t output, Index position, Real term) override {
        std::optional<Real>& sum = (*values_)[node_->first_value + output][position];
        sum = sum ? *sum + term : term;
    }

  private:
    const Call* graph_;
    const Node* node_;
    Terms* outer_;
    std::vector<Sums>* values_;
    std::vector<std::size_t> draws_;
};

/// Each node's analytic kernels. A value may be rounded to storage whenever a node takes it over.
class KernelSteps {
  public:
    using Value = Array;

    KernelSteps(const Call& graph, const Named& given) : graph_(&graph), given_(&given) {
        const auto floating = std::ranges::find_if(graph.inputs, is_floating, &Operand::dtype);
        like_ = given[floating == graph.inputs.end() ? 0 : floating - graph.inputs.begin()];
        boundaries_ = like_.body().arithmetic->boundaries;
    }

    [[nodiscard]] Arrays forward(std::size_t n, const Arrays& inputs) const {
        const Node& node = graph_->nodes[n];
        if (is_number(node)) {
            const DType dtype = node.call.outputs[0].dtype;
            const Array number = number_in(like_, number_of(node), dtype);
            return {boundaries_ != nullptr ? boundaries_->leave(number, DType::fp64, false)
                                           : number};
        }
        Arrays outputs = forward_of(node.call, operands(n, 0, inputs));
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            outputs[i] = outputs[i] ? outputs[i] : zeros(like_, node.call.outputs[i].shape);
        }
        return results(node.call, node.call.outputs, std::move(outputs));
    }

    [[nodiscard]] Arrays backward(std::size_t n, const Arrays& inputs, const Arrays& /*outputs*/,
                                  const Arrays& gy) const {
        const Call& call = graph_->nodes[n].call;
        const Arrays x = operands(n, 1, inputs);
        return gradients(call, backward_of(call, x, upstream(n, 1, gy)));
    }

    [[nodiscard]] std::pair<Arrays, Arrays> double_backward(std::size_t n, const Arrays& inputs,
                                                            const Arrays& /*outputs*/,
                                                            const Arrays& gy,
                                                            const Arrays& v) const {
        const Call& call = graph_->nodes[n].call;
        const Arrays x = operands(n, 2, inputs);
        const Arrays g = upstream(n, 2, gy);
        auto [grads2, jvps] = double_backward_of(call, x, g, operands(n, 2, v));
        grads2 = gradients(call, std::move(grads2));
        return {std::move(grads2), results(call, call.outputs, std::move(jvps))};
    }

    [[nodiscard]] Array add(const Array& a, const Array& b, DType dtype) const {
        const Array first = read(a, dtype);
        const Array total = first + read(b, dtype);
        return boundaries_ != nullptr ? boundaries_->leave(total, dtype, false) : total;
    }

  private:
    [[nodiscard]] Array read(const Array& a, DType dtype) const {
        const Array kept = staged(a, dtype);
        return kept && boundaries_ != nullptr ? boundaries_->enter(kept, dtype) : kept;
    }

    [[nodiscard]] Arrays in_node(std::size_t n, int pass, Arrays arrays) const {
        if (const auto* own =
                boundaries_ != nullptr ? boundaries_->arithmetic_of(n, pass) : nullptr) {
            for (Array& array : arrays) {
                array = under(*own, array);
            }
        }
        return arrays;
    }

    [[nodiscard]] Arrays operands(std::size_t n, int pass, Arrays arrays) const {
        const Node& node = graph_->nodes[n];
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            const DType dtype = node.call.inputs[i].dtype;
            if (is_floating(dtype) && !is_number(*graph_, node.arguments[i])) {
                arrays[i] = read(arrays[i], dtype);
            }
        }
        for (const std::size_t draw : draws_of(*graph_, node)) {
            arrays.push_back((*given_)[draw]);
        }
        return in_node(n, pass, std::move(arrays));
    }

    [[nodiscard]] Arrays upstream(std::size_t n, int pass, Arrays gy) const {
        for (std::size_t i = 0; i < gy.size(); ++i) {
            if (const Operand& output = graph_->nodes[n].call.outputs[i]; output.differentiated) {
                gy[i] = gy[i] ? read(gy[i], output.dtype) : zeros(like_, output.shape);
            }
        }
        return in_node(n, pass, std::move(gy));
    }

    [[nodiscard]] Arrays results(const Call& call, const std::vector<Operand>& operands,
                                 Arrays arrays) const {
        for (std::size_t i = 0; boundaries_ != nullptr && i < arrays.size(); ++i) {
            arrays[i] = under(*like_.body().arithmetic, arrays[i]);
            if (arrays[i] && operands[i].role == Operand::Role::data) {
                arrays[i] = boundaries_->leave(arrays[i], operands[i].dtype, is_mixed(call));
            }
        }
        return arrays;
    }

    [[nodiscard]] Arrays gradients(const Call& call, Arrays arrays) const {
        arrays.resize(call.inputs.size());
        for (std::size_t i = 0; i < arrays.size(); ++i) {
            arrays[i] = call.inputs[i].differentiated ? arrays[i] : Array();
        }
        return results(call, call.inputs, std::move(arrays));
    }

    const Call* graph_;
    const Named* given_;
    Array like_; ///< In the graph's own arithmetic.
    Boundaries* boundaries_;
};

class Graph : public Op {
  public:
    Graph() : Op({std::string(unnamed_graph)}) {}

    void resolve(Call& /*call*/) const override {}

    [[nodiscard]] Shape pieces(const Call& /*call*/) const override { return {}; }

    void define(const Call& graph, const Shape& /*piece*/, Terms& terms) const override {
        std::vector<Sums> values(graph.inputs.size());
        for (const Node& node : graph.nodes) {
            for (const Operand& output : node.call.outputs) {
                values.emplace_back(element_count(output.shape));
            }
            if (is_number(node)) {
                values.back()[0] = number_of(node);
                continue;
            }
            NodeTerms own(graph, node, terms, values);
            const Op& op = *node.call.definition;
            for_each_point(op.pieces(node.call),
                           [&](const Shape& piece) { op.define(node.call, piece, own); });
        }
        for (std::size_t output = 0; output < graph.outputs.size(); ++output) {
            Index position = 0;
            for (const std::optional<Real>& element : values[graph.output_values[output]]) {
                terms.add(output, position++, element.value_or(0));
            }
        }
    }

    [[nodiscard]] Arrays forward(const Call& graph, const Named& in) const override {
        KernelSteps steps(graph, in);
        return GraphPasses(graph, steps).forward(in.arrays());
    }

    [[nodiscard]] Named backward(const Call& graph, const Named& in,
                                 const Arrays& gy) const override {
        KernelSteps steps(graph, in);
        GraphPasses passes(graph, steps);
        passes.forward(in.arrays());
        return {graph, passes.backward(gy)};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& graph, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        KernelSteps steps(graph, in);
        GraphPasses passes(graph, steps);
        passes.forward(in.arrays());
        auto [grads2, jvps] = passes.double_backward(gy, v.arrays());
        return {{graph, std::move(grads2)}, std::move(jvps)};
    }

    /// Behind another node, a tie's shares cannot be seen.
    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& graph,
                                                       const Tensors& inputs) const override {
        if (graph.nodes.size() > 1) {
            return {};
        }
        const Node& node = graph.nodes[0];
        Tensors arguments;
        for (const std::size_t value : node.arguments) {
            arguments.push_back(inputs[value]);
        }
        auto found = node.call.definition->ties(node.call, arguments);
        for (std::vector<Place>& tie : found) {
            for (Place& place : tie) {
                place.input = node.arguments[place.input];
            }
        }
        return found;
    }
};

} // namespace

std::shared_ptr<const Op> graph_op() {
    static const auto op = std::make_shared<const Graph>();
    return op;
}

} // namespace gradcheck
