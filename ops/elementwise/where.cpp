#include "ops/common/catalogued.hpp"
#include "ops/common/lanes.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::where_op {
namespace {

class Where : public GatheringOp {
  public:
    Where()
        : GatheringOp({"where",
                       "elementwise",
                       "`a` where `cond` is true, else `b`.",
                       {{"cond", Port::Type::boolean}, {"a"}, {"b"}},
                       {},
                       true}) {}

    void resolve(Call& call) const override {
        add_output(call, broadcast_inputs(call, {"cond", "a", "b"}));
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        const auto read = [&](std::size_t input) {
            return terms.read(input, broadcast_source(at, call.inputs[input].shape));
        };
        return read(read(0).rounded() != 0 ? 1 : 2);
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return broadcast_targets(input.position, call.inputs[input.input].shape,
                                 call.outputs[0].shape.size());
    }

    [[nodiscard]] Arrays forward(const Call& /*call*/, const Named& in) const override {
        return {where(in["cond"], in["a"], in["b"])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return {call,
                {{"a", sum_to(where(in["cond"], gy[0], {}), call.shape("a"))},
                 {"b", sum_to(where(in["cond"], {}, gy[0]), call.shape("b"))}}};
    }
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(sketch.rank());
    for (const char* port : {"cond", "a", "b"}) {
        sketch.input(port, broadcastable(sketch, shape), any_value);
    }
}

const Catalogued<Where> entry(recipe);

} // namespace
} // namespace gradcheck::where_op
