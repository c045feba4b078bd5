#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::concat_op {
namespace {

class Concat : public GatheringOp {
  public:
    Concat()
        : GatheringOp({"concat",
                       "layout",
                       "Joins the tensors of the list `x` along an axis.",
                       {{.name = "x", .list = true}},
                       {{"axis", Attribute::Type::integer, 0, "The axis to join along."}},
                       true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 1);
        Shape shape = call.shape("x");
        const Index axis = resolve_axis(call, "axis", shape.size());
        Index total = 0;
        for (const Operand& part : call.inputs) {
            if (part.port == "x") {
                require_rank(call, part.name, shape.size(), shape.size());
                shape[axis] = part.shape[axis];
                require_shape(call, part.name, shape);
                total += part.shape[axis];
            }
        }
        shape[axis] = total;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        const Index axis = call.attr("axis").integer();
        std::size_t part = 0;
        for (; at[axis] >= call.inputs[part].shape[axis]; ++part) {
            at[axis] -= call.inputs[part].shape[axis];
        }
        return terms.read(part, ravel(at, call.inputs[part].shape));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {concat(in.list("x"), call.attr("axis").integer())};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Index axis = call.attr("axis").integer();
        Arrays grads;
        Index start = 0;
        for (const Array& part : in.list("x")) {
            grads.push_back(slice(gy[0], axis, start, part.size(axis)));
            start += part.size(axis);
        }
        grads.resize(call.inputs.size());
        return {call, std::move(grads)};
    }
};

void recipe(Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    const std::size_t axis = sketch.choice(static_cast<Index>(rank));
    Shape shape = sketch.sizes(rank);
    for (int count = sketch.one_of({2, 1, 3, 3, 5, 9}); count > 0; --count) {
        sketch.input("x", shape, any_value);
        shape[axis] = count > 1 ? sketch.size() : 0;
    }
    sketch.attribute("axis", spelled(sketch, axis, rank));
}

const Catalogued<Concat> entry(recipe);

} // namespace
} // namespace gradcheck::concat_op
