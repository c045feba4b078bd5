#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::reshape_op {
namespace {

class Reshape : public GatheringOp {
  public:
    Reshape()
        : GatheringOp({"reshape",
                       "layout",
                       "The same elements, in row-major order, in another shape.",
                       {{"x"}},
                       {{"shape",
                         Attribute::Type::integers,
                         {},
                         "The result's shape; one size may be -1.",
                         true}},
                       true}) {}

    void resolve(Call& call) const override {
        Shape shape = call.attr("shape").integers();
        if (std::count(shape.begin(), shape.end(), -1) > 1 ||
            std::any_of(shape.begin(), shape.end(), [](Index size) { return size < -1; })) {
            refuse_value(call, "shape", "sizes, of which one may be -1");
        }
        const auto count = static_cast<double>(element_count(call.shape("x")));
        double known = 1;
        for (const Index size : shape) {
            known *= static_cast<double>(std::abs(size));
        }
        const auto open = std::find(shape.begin(), shape.end(), -1);
        if (open == shape.end() ? known != count : known == 0 || std::fmod(count, known) != 0) {
            refuse_shape(call, "x", "elements that fill the shape " + to_string(shape));
        }
        std::replace(shape.begin(), shape.end(), Index{-1},
                     known > 0 ? static_cast<Index>(count / known) : 0);
        call.attrs["shape"] = shape;
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(0, ravel(at, call.outputs[0].shape));
    }
    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return writers(call, 0, input.position);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(in["x"], call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", reshape(gy[0], call.shape("x"))}}};
    }
};

void recipe(Sketch& sketch) {
    const Shape factors = sketch.sizes(sketch.rank());
    const auto grouped = [&] {
        Shape shape;
        for (const Index factor : factors) {
            if (shape.empty() || !sketch.flag()) {
                shape.push_back(1);
            }
            shape.back() *= factor;
        }
        return shape;
    };
    sketch.input("x", grouped(), any_value);
    Shape target = grouped();
    std::reverse(target.begin(), target.end());
    if (!target.empty() && sketch.flag()) {
        target[some_axis(sketch, target.size())] = -1;
    }
    sketch.attribute("shape", target);
}

const Catalogued<Reshape> entry(recipe);

} // namespace
} // namespace gradcheck::reshape_op
