#include "base/scalar/double_double.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/elementwise/random_factor.hpp"

#include <algorithm>

namespace gradcheck::rrelu_op {
namespace {

class Rrelu : public RandomFactor {
  public:
    Rrelu()
        : RandomFactor(
              {"rrelu",
               "elementwise",
               "Randomised leaky ReLU: `y = noise * x`. The second output, `noise`, is a slope "
               "where `x < 0` and 1 where `x > 0`.",
               {{"x"}},
               {{"lower", Attribute::Type::number, 1.0 / 8, "The least slope, from 0 to `upper`."},
                {"upper", Attribute::Type::number, 1.0 / 3, "The greatest slope, at most 1."},
                {"training", Attribute::Type::flag, false,
                 "Draw each slope uniformly, instead of taking the midpoint."}}}) {}

    void resolve(Call& call) const override {
        const double lower = number_within(call, "lower", 0, 1);
        add_outputs(
            call, "noise",
            {.low = lower, .high = number_within(call, "upper", lower, 1), .negative_only = true});
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Real x = terms.read(0, piece[0]);
        const Real slope =
            training(call) ? terms.read(1, piece[0])
                           : (Real(call.attr("lower").number()) + call.attr("upper").number()) / 2;
        const Real noise = x > 0 ? 1 : slope;
        terms.add(0, piece[0], noise * x);
        terms.add(1, piece[0], noise);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {times_slope(call, in, in["x"]),
                branch(in["x"], 0, slope(call, in), constant(in["x"], 1))};
    }

  private:
    static Array slope(const Call& call, const Named& in) {
        const DoubleDouble middle =
            (DoubleDouble(call.attr("lower").number()) + call.attr("upper").number()) * 0.5;
        return training(call) ? in.draw() : saved(constant(in["x"], {middle.high, middle.low}));
    }

    [[nodiscard]] Array times_slope(const Call& call, const Named& in,
                                    const Array& a) const override {
        return branch(in["x"], 0, a * slope(call, in), a);
    }
};

void recipe(Sketch& sketch) {
    const double lower = sketch.one_of({0.125, 0.3, 0.0, 0.9});
    sketch.attribute("lower", lower);
    sketch.attribute(
        "upper", sketch.one_of({std::max(lower, 1.0 / 3), lower, lower + 1e-7, lower + 1e-3, 1.0}));
    sketch.input("x", sketch.sizes(sketch.rank()));
}

const Catalogued<Rrelu> entry(recipe);

} // namespace
} // namespace gradcheck::rrelu_op
