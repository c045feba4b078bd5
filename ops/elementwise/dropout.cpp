#include "base/scalar/double_double.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/elementwise/random_factor.hpp"
#include "ops/elementwise/recipes.hpp"

namespace gradcheck::dropout_op {
namespace {

class Dropout : public RandomFactor {
  public:
    Dropout()
        : RandomFactor({"dropout",
                        "elementwise",
                        "In training `y = mask * x / (1 - p)`; otherwise `y = x`. The second "
                        "output, `mask`, is 1 where an element is kept.",
                        {{"x"}},
                        {{"p", Attribute::Type::number, 0.5,
                          "The chance of dropping an element, from 0 to 1."},
                         {"training", Attribute::Type::flag, false, "Draw a mask."}}}) {}

    void resolve(Call& call) const override {
        const double keep = 1 - number_within(call, "p", 0, 1);
        add_outputs(
            call, "mask",
            {.law = Draw::Law::bernoulli, .chance = keep, .scale = keep > 0 ? 1 / keep : 1});
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const double p = training(call) ? call.attr("p").number() : 0;
        const Real mask = training(call) ? terms.read(1, piece[0]) : 1;
        terms.add(0, piece[0], terms.read(0, piece[0]) * mask / (p < 1 ? 1 - Real(p) : 1));
        terms.add(1, piece[0], mask);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Array& x = in["x"];
        return {times_slope(call, in, x),
                training(call) ? in.draw() : broadcast_to(constant(x, 1), x.shape())};
    }

  private:
    [[nodiscard]] Array times_slope(const Call& call, const Named& in,
                                    const Array& a) const override {
        if (!training(call)) {
            return a;
        }
        const double p = call.attr("p").number();
        const DoubleDouble scale = p < 1 ? 1 / (1 - DoubleDouble(p)) : 1;
        return scaled(a, in.draw()) * saved(constant(in["x"], {scale.high, scale.low}));
    }
};

const Catalogued<Dropout> entry(unary_recipe({}, "p", {0.5, 0.1, 0.9, 0, 1}));

} // namespace
} // namespace gradcheck::dropout_op
