#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

#include <algorithm>

namespace gradcheck::transpose_op {
namespace {

class Transpose : public GatheringOp {
  public:
    Transpose()
        : GatheringOp({"transpose",
                       "layout",
                       "Axis i of `y` is axis `perm[i]` of `x`.",
                       {{"x"}},
                       {{"perm", Attribute::Type::integers, {}, "Every axis once.", true}},
                       true}) {}

    void resolve(Call& call) const override {
        const std::size_t rank = call.attr("perm").integers().size();
        require_rank(call, "x", rank, rank);
        Shape shape;
        for (const Index axis : resolve_axes(call, "perm", rank)) {
            shape.push_back(call.shape("x")[axis]);
        }
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        Shape source(at.size());
        std::size_t next = 0;
        for (const Index axis : call.attr("perm").integers()) {
            source[axis] = at[next++];
        }
        return terms.read(0, ravel(source, call.shape("x")));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {permute(in["x"], call.attr("perm").integers())};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        const Shape perm = call.attr("perm").integers();
        Shape inverse;
        for (Index axis = 0; axis < std::ssize(perm); ++axis) {
            inverse.push_back(std::find(perm.begin(), perm.end(), axis) - perm.begin());
        }
        return {call, {{"x", permute(gy[0], inverse)}}};
    }
};

void recipe(Sketch& sketch) {
    const std::size_t rank = sketch.rank(1);
    sketch.input("x", sketch.sizes(rank), any_value);
    sketch.attribute("perm", shuffled_axes(sketch, rank));
}

const Catalogued<Transpose> entry(recipe);

} // namespace
} // namespace gradcheck::transpose_op
