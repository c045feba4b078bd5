// Ops that multiply x by a factor which the device draws in training.

#include "base/scalar/double_double.hpp"
#include "ops/common/rows.hpp"

#include <gradcheck/rules.hpp>

namespace gradcheck {
namespace {

/// y = factor * x, with the draw as a second output.
class RandomFactor : public Op {
  public:
    using Op::Op;

    [[nodiscard]] Shape pieces(const Call& call) const override {
        return {element_count(call.shape("x"))};
    }
    [[nodiscard]] Shape readers(const Call& /*call*/, Place input) const override {
        return {input.position};
    }
    [[nodiscard]] Shape writers(const Call& /*call*/, std::size_t /*output*/,
                                Index position) const override {
        return {position};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return {call, {{"x", times_slope(call, in, gy[0])}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in,
                                              const Arrays& /*gy*/, const Named& v) const override {
        return {Named(call), {times_slope(call, in, v["x"]), {}}};
    }

  protected:
    static bool training(const Call& call) { return call.attr("training").flag(); }

    static void add_outputs(Call& call, const char* second, const Draw& draw) {
        add_output(call, call.shape("x"));
        Operand& drawn = add_output(call, call.shape("x"), second);
        drawn.role = Operand::Role::auxiliary;
        drawn.draw = training(call) ? std::optional(draw) : std::nullopt;
    }

    [[nodiscard]] virtual Array times_slope(const Call& call, const Named& in,
                                            const Array& a) const = 0;
};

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

const Registered<Rrelu> rrelu;
const Registered<Dropout> dropout;

} // namespace
} // namespace gradcheck
