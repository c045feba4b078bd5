#include "base/array/passes.hpp"

#include <gradcheck/op.hpp>

namespace gradcheck {
namespace {

Arrays load_inputs(const Arithmetic& arithmetic, const Frame& frame, const Arrays& draws) {
    Arrays inputs = arithmetic.load(frame.inputs);
    inputs.insert(inputs.end(), draws.begin(), draws.end());
    return inputs;
}

Named like_inputs(const Call& call, const Arrays& arrays) {
    return {call, autocast(call, call.inputs, arrays)};
}

Arrays like_outputs(const Call& call, const Arrays& arrays) {
    return autocast(call, call.outputs, arrays);
}

/// `results` run parallel to the inputs, and to the outputs.
Arrays by_slot(const Call& call, int pass, const std::pair<Arrays, Arrays>& results) {
    Arrays arrays;
    for (const Slot& slot : slots_of_order(call, pass)) {
        const bool of_input = list_of(slot.kind).operands == &Call::inputs;
        arrays.push_back((of_input ? results.first : results.second)[slot.operand]);
    }
    return arrays;
}

} // namespace

Arrays forward_of(const Call& call, const Arrays& inputs) {
    return like_outputs(call, call.definition->forward(call, like_inputs(call, inputs)));
}

Arrays backward_of(const Call& call, const Arrays& inputs, const Arrays& gy) {
    const Named grads =
        call.definition->backward(call, like_inputs(call, inputs), like_outputs(call, gy));
    return like_inputs(call, grads.arrays()).arrays();
}

std::pair<Arrays, Arrays> double_backward_of(const Call& call, const Arrays& inputs,
                                             const Arrays& gy, const Arrays& directions) {
    const SecondOrder second = call.definition->double_backward(
        call, like_inputs(call, inputs), like_outputs(call, gy), like_inputs(call, directions));
    return {like_inputs(call, second.grads2.arrays()).arrays(), like_outputs(call, second.jvps)};
}

Arrays run_kernels(const Arithmetic& arithmetic, const Call& call, int pass, const Frame& frame,
                   const Arrays& draws) {
    const Arrays inputs = load_inputs(arithmetic, frame, draws);
    if (pass == 0) {
        return forward_of(call, inputs);
    }
    const Arrays gy = arithmetic.load(frame.grad_outputs);
    return by_slot(call, pass,
                   pass == 1
                       ? std::pair(backward_of(call, inputs, gy), Arrays())
                       : double_backward_of(call, inputs, gy, arithmetic.load(frame.directions)));
}

std::optional<std::array<Arrays, 2>> run_both_passes(const Arithmetic& arithmetic, const Call& call,
                                                     const Frame& frame, const Arrays& draws) {
    const auto results =
        call.definition->both_passes(call, like_inputs(call, load_inputs(arithmetic, frame, draws)),
                                     like_outputs(call, arithmetic.load(frame.grad_outputs)));
    if (!results) {
        return std::nullopt;
    }
    return std::array{like_outputs(call, results->outputs),
                      by_slot(call, 1, {like_inputs(call, results->grads.arrays()).arrays(), {}})};
}

} // namespace gradcheck
