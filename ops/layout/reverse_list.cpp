#include "ops/common/binding.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

#include <algorithm>

namespace gradcheck::reverse_list_op {
namespace {

class ReverseList : public LinearOp {
  public:
    ReverseList()
        : LinearOp({"reverse_list",
                    "layout",
                    "The list `x` in reverse order; its shapes may differ.",
                    {{.name = "x", .list = true}},
                    {{"axis", Attribute::Type::integers, 0, "Only 0."}},
                    true}) {}

    void resolve(Call& call) const override {
        if (call.attr("axis").integers() != Shape{0}) {
            refuse_value(call, "axis", "0");
        }
        call.attrs["axis"] = 0;
        for (auto input = call.inputs.rbegin(); input != call.inputs.rend(); ++input) {
            if (input->port == "x") {
                add_output(call, input->shape, member_name("y", true, call.outputs.size()));
            }
        }
    }

    /// Each output, and as many elements as the largest has.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        Index largest = 0;
        for (const Operand& output : call.outputs) {
            largest = std::max(largest, element_count(output.shape));
        }
        return {std::ssize(call.outputs), largest};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        if (piece[1] < element_count(call.outputs[piece[0]].shape)) {
            terms.add(piece[0], piece[1], terms.read(call.outputs.size() - 1 - piece[0], piece[1]));
        }
    }

    [[nodiscard]] Shape writers(const Call& /*call*/, std::size_t output,
                                Index position) const override {
        return {static_cast<Index>(output), position};
    }

    [[nodiscard]] Arrays forward(const Call& /*call*/, const Named& in) const override {
        const Arrays list = in.list("x");
        return {list.rbegin(), list.rend()};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        Arrays grads(gy.rbegin(), gy.rend());
        grads.resize(call.inputs.size());
        return {call, std::move(grads)};
    }
};

void recipe(Sketch& sketch) {
    for (int count = sketch.one_of({2, 1, 3, 5}); count > 0; --count) {
        sketch.input("x", sketch.sizes(sketch.rank(0, 3)), any_value);
    }
}

const Catalogued<ReverseList> entry(recipe);

} // namespace
} // namespace gradcheck::reverse_list_op
