#include "ops/common/rows.hpp"

#include <gradcheck/elementwise.hpp>

namespace gradcheck {

UnaryOp::UnaryOp(Unary formulas)
    : Op({formulas.name,
          "elementwise",
          formulas.summary,
          {{.name = "x", .domain = formulas.domain}},
          formulas.attributes}),
      formulas_(std::move(formulas)) {}

void UnaryOp::resolve(Call& call) const {
    if (formulas_.rules != nullptr) {
        formulas_.rules(call);
    }
    add_output(call, call.shape("x"));
}

Shape UnaryOp::pieces(const Call& call) const { return {element_count(call.shape("x"))}; }

void UnaryOp::define(const Call& call, const Shape& piece, Terms& terms) const {
    terms.add(0, piece[0], formulas_.definition(terms.read(0, piece[0]), call));
}

Shape UnaryOp::readers(const Call& /*call*/, Place input) const { return {input.position}; }

Shape UnaryOp::writers(const Call& /*call*/, std::size_t /*output*/, Index position) const {
    return {position};
}

Arrays UnaryOp::forward(const Call& call, const Named& in) const {
    return {by_elements_when_read(call, {in["x"]}, [this](const Call& own, const Arrays& block) {
        return formulas_.value(block[0], own);
    })};
}

Named UnaryOp::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const auto gradient = [this](const Call& own, const Arrays& block) {
        return block[1] * saved(formulas_.slope(block[0], own));
    };
    return {call, Arrays{by_elements_when_read(call, {in["x"], gy[0]}, gradient)}};
}

SecondOrder UnaryOp::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                     const Named& v) const {
    const Arrays results = by_elements({in["x"], gy[0], v["x"]}, [&](const Arrays& block) {
        const Array bend = formulas_.bend != nullptr ? formulas_.bend(block[0], call) : Array();
        return Arrays{block[1] * bend * block[2],
                      block[2] * saved(formulas_.slope(block[0], call))};
    });
    return {{call, {{"x", results[0]}}}, {results[1]}};
}

} // namespace gradcheck
