#include "ops/common/catalogued.hpp"
#include "ops/reduce/summation.hpp"

namespace gradcheck::mean_op {
namespace {

class Mean : public Summation {
  public:
    Mean() : Summation(reduction_info("mean", "The mean over some axes.")) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, piece[0],
                  term(call, piece, terms) / static_cast<double>(reduced_lanes(call).length()));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(mean(in["x"], call.attr("axis").integers()), call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        Array g = reshape(gy[0], kept_shape(call));
        if (in["x"].size() > g.size()) {
            const Index count = in["x"].size() / g.size();
            g = g / static_cast<double>(count);
        }
        return {call, {{"x", broadcast_to(g, call.shape("x"))}}};
    }

  protected:
    /// Autograd gets the mean's Jacobian by transposing the backward, which divides first.
    [[nodiscard]] Arrays linear_part(const Call& call, const Named& in) const override {
        const Array y = forward(call, in)[0];
        if (in["x"].size() <= y.size()) {
            return {y};
        }
        const Index count = in["x"].size() / y.size();
        const auto divided_first = [&] {
            return reshape(sum(in["x"] / static_cast<double>(count), call.attr("axis").integers()),
                           y.shape());
        };
        return {either(y, {divided_first})};
    }
};

void recipe(Sketch& sketch) { sketch_reduction(sketch, 1, {.huge = true, .nan = true}); }

const Catalogued<Mean> entry(recipe);

} // namespace
} // namespace gradcheck::mean_op
