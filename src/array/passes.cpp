#include "array/passes.hpp"

#include <gradcheck/op.hpp>

namespace gradcheck {

std::vector<Slot> slots_of_order(const Call& call, int order) {
    std::vector<Slot> all = slots(call);
    std::erase_if(all, [order](const Slot& slot) { return slot.order != order; });
    return all;
}

Arrays run_kernels(const Arithmetic& arithmetic, const Call& call, int pass, const Frame& frame,
                   const Arrays& draws) {
    const Op& op = *call.definition;
    Arrays inputs = arithmetic.load(frame.inputs);
    inputs.insert(inputs.end(), draws.begin(), draws.end());
    const Named in(call, std::move(inputs));
    if (pass == 0) {
        return op.forward(call, in);
    }
    const Arrays gy = arithmetic.load(frame.grad_outputs);
    const SecondOrder results =
        pass == 1 ? SecondOrder{op.backward(call, in, gy)}
                  : op.double_backward(call, in, gy, {call, arithmetic.load(frame.directions)});
    Arrays arrays;
    for (const Slot& slot : slots_of_order(call, pass)) {
        arrays.push_back(slot.kind == Slot::Kind::jvp ? results.jvps[slot.operand]
                                                      : results.grads2[slot.operand]);
    }
    return arrays;
}

} // namespace gradcheck
