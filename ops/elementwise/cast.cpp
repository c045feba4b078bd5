#include "base/scalar/tape.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck::cast_op {
namespace {

DType target(const Call& call) { return parse_dtype(call.attr("to").word()).value(); }

const Unary formulas{
    .name = "cast",
    .summary = "The value of the dtype `to` that is nearest to `x`. The gradient passes straight "
               "through.",
    .attributes = {{"to",
                    Attribute::Type::word,
                    {},
                    "The dtype of the result.",
                    true,
                    {"fp64", "fp32", "fp16", "bf16", "e4m3", "e5m2"}}},
    .definition =
        [](Real x, const Call& call) {
            const DType to = target(call);
            return to == DType::fp64 ? x : straight_through(x, round_to(to, x.rounded()));
        },
    .value = [](const Array& x, const Call& call) { return cast(x, target(call)); },
    .slope = [](const Array& x, const Call&) { return constant(x, 1); },
};

class Cast : public UnaryOp {
  public:
    Cast() : UnaryOp(formulas) {}

    void resolve(Call& call) const override {
        UnaryOp::resolve(call);
        call.outputs[0].dtype = target(call);
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, gy};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& /*in*/,
                                              const Arrays& /*gy*/, const Named& v) const override {
        return {Named(call), {v["x"]}};
    }
};

void recipe(Sketch& sketch) {
    sketch.input("x", sketch.sizes(sketch.rank()), {});
    const std::array dtypes{"bf16", "fp16", "fp32", "fp64", "e4m3", "e5m2"};
    sketch.attribute("to", dtypes.at(sketch.choice(std::ssize(dtypes))));
}

const Catalogued<Cast> entry(recipe);

} // namespace
} // namespace gradcheck::cast_op
