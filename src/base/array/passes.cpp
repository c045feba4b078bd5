#include "base/array/passes.hpp"

#include <gradcheck/op.hpp>

namespace gradcheck {
namespace {

Named load_inputs(const Arithmetic& arithmetic, const Call& call, const Frame& frame,
                  const Arrays& draws) {
    Arrays inputs = arithmetic.load(frame.inputs);
    inputs.insert(inputs.end(), draws.begin(), draws.end());
    return {call, std::move(inputs)};
}

Arrays by_slot(const Call& call, int pass, const SecondOrder& results) {
    Arrays arrays;
    for (const Slot& slot : slots_of_order(call, pass)) {
        arrays.push_back(slot.kind == Slot::Kind::jvp ? results.jvps[slot.operand]
                                                      : results.grads2[slot.operand]);
    }
    return arrays;
}

} // namespace

Arrays run_kernels(const Arithmetic& arithmetic, const Call& call, int pass, const Frame& frame,
                   const Arrays& draws) {
    const Op& op = *call.definition;
    const Named in = load_inputs(arithmetic, call, frame, draws);
    if (pass == 0) {
        return op.forward(call, in);
    }
    const Arrays gy = arithmetic.load(frame.grad_outputs);
    return by_slot(
        call, pass,
        pass == 1 ? SecondOrder{op.backward(call, in, gy)}
                  : op.double_backward(call, in, gy, {call, arithmetic.load(frame.directions)}));
}

std::optional<std::array<Arrays, 2>> run_both_passes(const Arithmetic& arithmetic, const Call& call,
                                                     const Frame& frame, const Arrays& draws) {
    const auto results = call.definition->both_passes(
        call, load_inputs(arithmetic, call, frame, draws), arithmetic.load(frame.grad_outputs));
    if (!results) {
        return std::nullopt;
    }
    return std::array{results->outputs, by_slot(call, 1, {results->grads})};
}

} // namespace gradcheck
