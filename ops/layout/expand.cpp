#include "ops/common/catalogued.hpp"
#include "ops/common/lanes.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::expand_op {
namespace {

class Expand : public GatheringOp {
  public:
    Expand()
        : GatheringOp({"expand",
                       "layout",
                       "Broadcasts `x` to a shape.",
                       {{"x"}},
                       {{"shape",
                         Attribute::Type::integers,
                         {},
                         "The result's shape; -1 keeps a size of `x`.",
                         true}},
                       true}) {}

    void resolve(Call& call) const override {
        const Shape& x = call.shape("x");
        Shape shape = call.attr("shape").integers();
        const Index added = std::ssize(shape) - std::ssize(x);
        for (Index axis = 0; axis < std::ssize(shape); ++axis) {
            if (shape[axis] < -1) {
                refuse_value(call, "shape", "sizes, or -1 to keep one");
            }
            if (shape[axis] == -1 && axis < added) {
                refuse_shape(call, "x", "an axis for each -1 in " + to_string(shape));
            }
            const Index own = added < 0 || axis < added ? 1 : x[axis - added];
            shape[axis] = shape[axis] == -1 ? own : shape[axis];
            if (own != 1 && own != shape[axis]) {
                refuse_shape(call, "x",
                             "a shape that broadcasts to " +
                                 to_string(call.attr("shape").integers()));
            }
        }
        require_rank(call, "x", 0, shape.size());
        call.attrs["shape"] = shape;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(0, broadcast_source(at, call.shape("x")));
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return broadcast_targets(input.position, call.shape("x"), call.outputs[0].shape.size());
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {broadcast_to(in["x"], call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", sum_to(gy[0], call.shape("x"))}}};
    }
};

void recipe(Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    Shape target = sketch.sizes(rank);
    const Index added = (1 + sketch.choice(static_cast<Index>(rank) + 1)) % (rank + 1);
    Shape shape(target.begin() + added, target.end());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (sketch.flag()) {
            shape[axis] = 1;
        } else if (sketch.choice(3) == 1) {
            target[added + axis] = -1;
        }
    }
    sketch.input("x", shape, any_value);
    sketch.attribute("shape", target);
}

const Catalogued<Expand> entry(recipe);

} // namespace
} // namespace gradcheck::expand_op
