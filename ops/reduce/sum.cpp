#include "ops/common/catalogued.hpp"
#include "ops/reduce/summation.hpp"

namespace gradcheck::sum_op {
namespace {

class Sum : public Summation {
  public:
    Sum() : Summation(reduction_info("sum", "The sum over some axes.", true)) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, piece[0], term(call, piece, terms));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(sum(in["x"], call.attr("axis").integers()), call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        return {call, {{"x", broadcast_to(reshape(gy[0], kept_shape(call)), call.shape("x"))}}};
    }
};

void recipe(Sketch& sketch) { sketch_reduction(sketch, 0, {.nan = true}); }

const Catalogued<Sum> entry(recipe);

} // namespace
} // namespace gradcheck::sum_op
