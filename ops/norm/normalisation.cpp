#include "ops/norm/normalisation.hpp"

#include "base/array/blocks.hpp"
#include "ops/norm/standardised.hpp"

namespace gradcheck {
namespace {

double eps_of(const Call& call) { return call.attr("eps").number(); }

Array weighted(const Array& a, const Array& weight) { return weight ? a * weight : a; }

} // namespace

Array NormLayout::parameter_gradient(const Array& terms) const {
    if (!terms) {
        return terms;
    }
    return reshape(sum(reshape(terms, {repeats_, channels_, terms.size(2)}), {0, 2}), {channels_});
}

void Normalisation::resolve(Call& call) const {
    const Index channels = call.shape("x")[channel_axis(call)];
    require_shape(call, "weight", {channels});
    require_shape(call, "bias", {channels});
    number_within(call, "eps", 0);
    add_output(call, call.shape("x"));
}

Shape Normalisation::pieces(const Call& call) const { return {lanes_of(call).count()}; }

void Normalisation::define(const Call& call, const Shape& piece, Terms& terms) const {
    const Lanes lanes = lanes_of(call);
    const auto n = static_cast<double>(lanes.length());
    const auto x = [&](Index j) { return terms.read(0, lanes.position(piece[0], j)); };
    Real total;
    for (Index j = 0; j < lanes.length() && centres(); ++j) {
        total += x(j);
    }
    const Real mean = total / n;
    Real squares;
    for (Index j = 0; j < lanes.length(); ++j) {
        const Real deviation = x(j) - mean;
        squares += deviation * deviation;
    }
    const Real scale = 1 / sqrt(squares / n + eps_of(call));
    const auto weight = call.find_input("weight");
    const auto bias = call.find_input("bias");
    for (Index j = 0; j < lanes.length(); ++j) {
        const Index position = lanes.position(piece[0], j);
        const Index channel = unravel(position, call.shape("x"))[channel_axis(call)];
        const Real y = (x(j) - mean) * scale;
        terms.add(0, position, weight ? y * terms.read(*weight, channel) : y);
        if (bias) {
            terms.add(0, position, terms.read(*bias, channel));
        }
    }
}

Shape Normalisation::readers(const Call& call, Place input) const {
    return input.input == 0 ? writers(call, 0, input.position) : Shape{};
}

Shape Normalisation::writers(const Call& call, std::size_t /*output*/, Index position) const {
    return {lanes_of(call).lane_of(position)};
}

Arrays Normalisation::forward(const Call& call, const Named& in) const {
    const auto layout = layout_of(call);
    return {layout->restore(by_rows_when_read(
        call,
        {layout->rows(in["x"]), layout->parameter(in["weight"]), layout->parameter(in["bias"])},
        [this](const Call& own, const Arrays& block) {
            return Standardised(block[0], eps_of(own), centres(), false).affine(block[1], block[2]);
        }))};
}

Named Normalisation::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const auto layout = layout_of(call);
    const Arrays operands{layout->rows(in["x"]), layout->rows(gy[0]),
                          layout->parameter(in["weight"])};
    const auto terms = [this](const Call& own, const Arrays& block, bool of_x, bool of_weight) {
        const Standardised x(block[0], eps_of(own), centres(), true);
        return Arrays{of_x ? x.jacobian_times(saved(weighted(block[1], block[2]))) : Array(),
                      of_weight ? x.correlation(block[1], {2}) : Array()};
    };
    const auto when_read = [&](const char* input, std::size_t n) {
        const auto formula = [terms, n](const Call& own, const Arrays& block) {
            return terms(own, block, n == 0, n == 1)[n];
        };
        return call.wants(input) ? by_rows_when_read(call, operands, formula) : Array();
    };
    // Together they share the statistics, but both must then be held whole.
    const Arrays results = would_defer(operands) ? Arrays{when_read("x", 0), when_read("weight", 1)}
                                                 : by_rows(operands, [&](const Arrays& block) {
                                                       return terms(call, block, call.wants("x"),
                                                                    call.wants("weight"));
                                                   });
    const Array bias = call.wants("bias") ? layout->parameter_gradient(operands[1]) : Array();
    return {call,
            {{"x", layout->restore(results[0])},
             {"weight", layout->parameter_gradient(results[1])},
             {"bias", bias}}};
}

SecondOrder Normalisation::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                           const Named& v) const {
    const auto layout = layout_of(call);
    const Arrays operands{layout->rows(in["x"]),          layout->rows(gy[0]),
                          layout->rows(v["x"]),           layout->parameter(in["weight"]),
                          layout->parameter(v["weight"]), layout->parameter(v["bias"])};
    const Arrays results = by_rows(operands, [&](const Arrays& block) {
        const Standardised x(block[0], eps_of(call), centres(), true);
        const Array& g = block[1];
        const Array& weight = block[3];
        const Array tangent = x.jacobian_times(block[2]);
        const Array jvp = weighted(saved(tangent), weight) + x.value() * block[4] + block[5];
        return Arrays{x.jacobian_times(saved(g * block[4])) +
                          x.second_order(saved(weighted(g, weight)), block[2], tangent),
                      call.wants("weight") ? dot(g, saved(tangent), {2}) : Array(),
                      broadcast_to(jvp, g.shape())};
    });
    return {
        {call,
         {{"x", layout->restore(results[0])}, {"weight", layout->parameter_gradient(results[1])}}},
        {layout->restore(results[2])}};
}

void sketch_norm(Sketch& sketch, const Shape& shape, Index channels, bool centres) {
    sketch.input("x", shape, Values{.squared = true, .centred = centres});
    sketch.input("weight", {channels});
    if (centres) {
        sketch.input("bias", {channels});
    }
    sketch.attribute("eps", sketch.one_of<Value>({{}, 1e-3, 0.1, 1e-8}));
}

} // namespace gradcheck
