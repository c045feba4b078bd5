#include "ops/common/binding.hpp"
#include "ops/common/linear_op.hpp"

namespace gradcheck {
namespace {

class Reverse : public GatheringOp {
  public:
    Reverse()
        : GatheringOp({"reverse",
                       "layout",
                       "Reverses the order of `x` along some axes.",
                       {{"x"}},
                       {{"axis",
                         Attribute::Type::integers,
                         {},
                         "One or more axes, without repeats.",
                         true}},
                       true}) {}

    void resolve(Call& call) const override {
        resolve_axes(call, "axis", call.shape("x").size());
        add_output(call, call.shape("x"));
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        const Shape& shape = call.shape("x");
        for (const Index axis : call.attr("axis").integers()) {
            at[axis] = shape[axis] - 1 - at[axis];
        }
        return terms.read(0, ravel(at, shape));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {flipped(call, in["x"])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", flipped(call, gy[0])}}};
    }

  private:
    static Array flipped(const Call& call, const Array& a) {
        Shape strides = contiguous_strides(a.shape());
        Index offset = 0;
        for (const Index axis : call.attr("axis").integers()) {
            offset += (a.size(axis) - 1) * strides[axis];
            strides[axis] = -strides[axis];
        }
        return view(a, a.shape(), strides, offset);
    }
};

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

const Registered<Reverse> reverse;
const Registered<ReverseList> reverse_list;

} // namespace
} // namespace gradcheck
