#include "checker/oracle/precise/ties.hpp"

#include "base/core/frame_lists.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// Whether the op has ties when all its inputs are equal.
bool can_tie(const Node& node) {
    Tensors zeros;
    for (const Operand& input : node.call.inputs) {
        zeros.emplace_back(Tensor::filled(input.dtype, {}, 0), input.shape,
                           Shape(input.shape.size()), 0);
    }
    return !is_number(node) && !node.call.definition->ties(node.call, zeros).empty();
}

Ties::Range range_along(const Evaluation& gradients, const Tensors& directions) {
    Ties::Range range;
    for (const Acceptable& tensor : gradients.along(directions).run()) {
        if (tensor.slot.kind != Slot::Kind::jvp) {
            continue;
        }
        const Bounds& jvp = *tensor.bounds;
        const std::vector<double> gy =
            gradients.problem().data.frame.grad_outputs[tensor.slot.operand].values();
        for (Index i = 0; i < std::ssize(jvp.value); ++i) {
            range.middle += DoubleDouble(jvp.value[i], entry(jvp.low, i)) * DoubleDouble(gy[i]);
            range.radius += std::abs(gy[i]) * entry(jvp.slack, i);
        }
    }
    return range;
}

} // namespace

Ties ties_of(const Evaluation& gradients) {
    const Call& call = gradients.problem().call;
    const Frame& data = gradients.problem().data.frame;
    Ties ties;
    for (std::vector<Place>& places : call.definition->ties(call, data.inputs)) {
        const Index output = places[0].output;
        ties.sets.push_back(
            {std::move(places), output < 0 ? not_a_number : data.grad_outputs[0].at(output)});
    }
    const std::vector<Node> nodes = nodes_of(call);
    if (nodes.size() > 1 && std::ranges::any_of(nodes, can_tie)) {
        ties.along = [gradients](const Tensors& v) { return range_along(gradients, v); };
        ties.largest = gradients.choosing(Choice::largest).run();
    }
    if (ties.along || !ties.sets.empty()) {
        ties.even = gradients.choosing(Choice::even).run();
    }
    return ties;
}

} // namespace gradcheck
