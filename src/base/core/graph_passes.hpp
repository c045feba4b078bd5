#pragma once

#include <gradcheck/call.hpp>

#include <algorithm>
#include <utility>
#include <vector>

namespace gradcheck {

/// The chain rule over a graph's nodes, to second order, for arrays and for a device's tensors
/// alike. A default-constructed value is zero. `Steps` provides, with V a vector of its `Value`:
///
///     V forward(node, V inputs)
///     V backward(node, V inputs, V outputs, V gy)
///     pair<V, V> double_backward(node, V inputs, V outputs, V gy, V v)    // grads2, jvps
///     Value add(Value, Value, DType)                                      // both present
template <class Steps> class GraphPasses {
  public:
    using Values = std::vector<typename Steps::Value>;

    GraphPasses(const Call& graph, Steps& steps) : graph_(&graph), steps_(&steps) {}

    Values forward(Values inputs) {
        values_ = std::move(inputs);
        values_.resize(graph_->inputs.size());
        for (std::size_t n = 0; n < graph_->nodes.size(); ++n) {
            for (auto& output : steps_->forward(n, arguments(n, values_))) {
                values_.push_back(std::move(output));
            }
        }
        return pick(graph_->output_values, values_);
    }

    Values backward(const Values& gy) { return at_inputs(adjoints(gy)); }

    /// Directions flow forward as tangents. Each node's own second-order term then flows backward.
    std::pair<Values, Values> double_backward(const Values& gy, Values directions) {
        const Values upstream = adjoints(gy);
        Values tangents = std::move(directions);
        tangents.resize(values_.size());
        Values second(values_.size());
        for (std::size_t n = 0; n < graph_->nodes.size(); ++n) {
            if (!any(results(n, upstream))) {
                continue;
            }
            auto [grads2, jvps] =
                steps_->double_backward(n, arguments(n, values_), results(n, values_),
                                        results(n, upstream), arguments(n, tangents));
            accumulate(n, grads2, second);
            for (std::size_t i = 0; i < jvps.size(); ++i) {
                tangents[graph_->nodes[n].first_value + i] = std::move(jvps[i]);
            }
        }
        propagate(second);
        return {at_inputs(std::move(second)), pick(graph_->output_values, tangents)};
    }

  private:
    static Values pick(const std::vector<std::size_t>& numbers, const Values& all) {
        Values picked;
        for (const std::size_t number : numbers) {
            picked.push_back(all[number]);
        }
        return picked;
    }

    static bool any(const Values& values) {
        bool found = false;
        for (const auto& value : values) {
            found = found || static_cast<bool>(value);
        }
        return found;
    }

    [[nodiscard]] Values arguments(std::size_t n, const Values& all) const {
        return pick(graph_->nodes[n].arguments, all);
    }

    [[nodiscard]] Values results(std::size_t n, const Values& all) const {
        const auto first = all.begin() + static_cast<Index>(graph_->nodes[n].first_value);
        return {first, first + std::ssize(graph_->nodes[n].call.outputs)};
    }

    [[nodiscard]] Values at_inputs(Values all) const {
        all.resize(graph_->inputs.size());
        return all;
    }

    void accumulate(std::size_t n, const Values& terms, Values& all) {
        const Node& node = graph_->nodes[n];
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            if (node.call.inputs[i].differentiated && terms[i]) {
                auto& total = all[node.arguments[i]];
                total = total ? steps_->add(total, terms[i], node.call.inputs[i].dtype) : terms[i];
            }
        }
    }

    void propagate(Values& all) {
        for (std::size_t n = graph_->nodes.size(); n-- > 0;) {
            if (const Values gy = results(n, all); any(gy)) {
                accumulate(n, steps_->backward(n, arguments(n, values_), results(n, values_), gy),
                           all);
            }
        }
    }

    Values adjoints(const Values& gy) {
        Values all(values_.size());
        for (std::size_t i = 0; i < gy.size(); ++i) {
            const std::size_t value = graph_->output_values[i];
            const auto after =
                std::ranges::upper_bound(graph_->nodes, value, {}, &Node::first_value);
            const bool reaches_an_input = std::prev(after)->call.order > 0;
            if (gy[i] && reaches_an_input) {
                all[value] = gy[i];
            }
        }
        propagate(all);
        return all;
    }

    const Call* graph_;
    Steps* steps_;
    Values values_;
};

} // namespace gradcheck
