#pragma once

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// y = factor * x. In training the device draws the factor, and returns the draw as a second
/// output.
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

} // namespace gradcheck
