#include "ops/elementwise/binary.hpp"

#include "base/core/grid.hpp"
#include "ops/common/lanes.hpp"
#include "ops/common/rows.hpp"

namespace gradcheck {
namespace {

bool reduces(const Call& call) {
    return call.attrs.contains("reduction") && call.attr("reduction").word() != "none";
}

bool averages(const Call& call) { return reduces(call) && call.attr("reduction").word() == "mean"; }

} // namespace

Attribute reduction_attribute() {
    return {"reduction", Attribute::Type::word,  "mean", "Of the losses.",
            false,       {"mean", "sum", "none"}};
}

bool may_save_gradient(const Call& call) {
    return format_of(call.dtype).bits < format_of(DType::fp32).bits;
}

BinaryOp::BinaryOp(Binary formulas)
    : Op({formulas.name, formulas.loss ? "loss" : "elementwise", formulas.summary, formulas.inputs,
          formulas.loss ? std::vector{reduction_attribute()} : std::vector<Attribute>{},
          formulas.multilinear}),
      formulas_(std::move(formulas)) {}

Shape BinaryOp::operand_shape(const Call& call, std::size_t input) const {
    return input == 1 && formulas_.second_shape != nullptr ? formulas_.second_shape(call)
                                                           : call.inputs[input].shape;
}

void BinaryOp::resolve(Call& call) const {
    if (formulas_.loss) {
        require_shape(call, call.inputs[1].name, call.inputs[0].shape);
    } else if (formulas_.second_shape == nullptr) {
        broadcast_inputs(call, {call.inputs[0].name, call.inputs[1].name});
    }
    add_output(call, reduces(call) ? Shape{} : pieces(call));
}

Shape BinaryOp::pieces(const Call& call) const {
    return broadcast_shape(operand_shape(call, 0), operand_shape(call, 1));
}

void BinaryOp::define(const Call& call, const Shape& piece, Terms& terms) const {
    const Shape grid = pieces(call);
    const Real y =
        formulas_.definition(terms.read(0, broadcast_source(piece, operand_shape(call, 0))),
                             terms.read(1, broadcast_source(piece, operand_shape(call, 1))));
    terms.add(0, reduces(call) ? 0 : ravel(piece, grid),
              averages(call) ? y / static_cast<double>(element_count(grid)) : y);
}

Shape BinaryOp::readers(const Call& call, Place input) const {
    return broadcast_targets(input.position, operand_shape(call, input.input), pieces(call).size());
}

Shape BinaryOp::writers(const Call& call, std::size_t /*output*/, Index position) const {
    return unravel(position, call.outputs[0].shape);
}

std::vector<std::vector<Place>> BinaryOp::ties(const Call& call, const Tensors& inputs) const {
    std::vector<std::vector<Place>> pairs;
    if (formulas_.ties) {
        for_each_point(pieces(call), [&](const Shape& at) {
            const Index a = broadcast_source(at, call.inputs[0].shape);
            const Index b = broadcast_source(at, call.inputs[1].shape);
            if (inputs[0].at(a) == inputs[1].at(b)) {
                const Index y = ravel(at, call.outputs[0].shape);
                pairs.push_back({{0, a, y}, {1, b, y}});
            }
        });
    }
    return pairs;
}

/// `operands` alternate between the shapes of a and of b, but for a last one that has y's. Returns
/// whether all then have y's shape.
bool BinaryOp::align(const Call& call, Arrays& operands) const {
    for (std::size_t i = 1; i < operands.size(); i += 2) {
        operands[i] = reshape(operands[i], operand_shape(call, 1));
    }
    return std::ranges::all_of(
        operands, [shape = pieces(call)](const Array& a) { return !a || a.shape() == shape; });
}

Array BinaryOp::evaluate(const Call& call, Arrays operands, const BlockFormula& formula) const {
    const bool same = align(call, operands);
    return broadcast_to(same ? by_elements_when_read(call, operands, formula)
                             : formula(call, operands),
                        pieces(call));
}

Arrays BinaryOp::evaluate_all(const Call& call, Arrays operands,
                              const std::function<Arrays(const Arrays&)>& body) const {
    Arrays results = align(call, operands) ? by_elements(operands, body) : body(operands);
    for (Array& result : results) {
        result = broadcast_to(result, pieces(call));
    }
    return results;
}

Array BinaryOp::reduced(const Call& call, const Array& elements) const {
    if (!reduces(call) || !elements) {
        return elements;
    }
    const Array flat = reshape(saved(elements), {elements.size()});
    return reshape(averages(call) ? mean(flat, {0}) : sum(flat, {0}), {});
}

Array BinaryOp::spread(const Call& call, const Array& gy) const {
    const Shape shape = pieces(call);
    return broadcast_to(averages(call) ? saved(gy / static_cast<double>(element_count(shape))) : gy,
                        shape);
}

Named BinaryOp::gradients(const Call& call, const Arrays& terms) const {
    Arrays grads;
    for (std::size_t i = 0; i < 2; ++i) {
        const Shape& shape = call.inputs[i].shape;
        const bool sums = terms[i] && terms[i].size() != element_count(shape);
        grads.push_back(
            reshape(sums ? sum_to(saved(terms[i]), operand_shape(call, i)) : terms[i], shape));
    }
    return {call, std::move(grads)};
}

Arrays BinaryOp::forward(const Call& call, const Named& in) const {
    return {reduced(call, evaluate(call, {in[0], in[1]}, [this](const Call&, const Arrays& x) {
                        return formulas_.value(x[0], x[1]);
                    }))};
}

Named BinaryOp::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const auto count = static_cast<double>(averages(call) ? element_count(pieces(call)) : 1);
    const Arrays operands{in[0], in[1], spread(call, gy[0])};
    const auto gradient = [&](std::size_t input, Binary::Weighted by) {
        const auto formula = [this, by, count, g = gy[0]](const Call& own, const Arrays& x) {
            const Array plain = by(x[2], x[0], x[1]);
            const auto from_forward = [&] {
                return (averages(own) ? g : x[2]) *
                       saved(by(constant(x[0], 1) / count, x[0], x[1]));
            };
            return formulas_.loss && may_save_gradient(own) ? either(plain, {from_forward}) : plain;
        };
        return call.inputs[input].differentiated ? evaluate(call, operands, formula) : Array();
    };
    return gradients(call, {gradient(0, formulas_.by_a), gradient(1, formulas_.by_b)});
}

SecondOrder BinaryOp::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                      const Named& v) const {
    const Arrays results =
        evaluate_all(call, {in[0], in[1], v[0], v[1], spread(call, gy[0])}, [&](const Arrays& x) {
            const auto term = [&](Binary::Formula second, const Array& direction,
                                  std::size_t input) {
                const bool needed =
                    second != nullptr && direction && call.inputs[input].differentiated;
                return needed ? x[4] * second(x[0], x[1]) * direction : Array();
            };
            const auto along = [&](Binary::Weighted first, const Array& direction) {
                return direction ? first(direction, x[0], x[1]) : Array();
            };
            const Array jvp =
                add_to_product(along(formulas_.by_a, x[2]), along(formulas_.by_b, x[3]), 1);
            // The shares of a tie add up to 1.
            const auto shared = [&] { return along(formulas_.by_a, x[2] - x[3]) + x[3]; };
            return Arrays{
                add_to_product(term(formulas_.by_aa, x[2], 0), term(formulas_.by_ab, x[3], 0), 1),
                add_to_product(term(formulas_.by_ab, x[2], 1), term(formulas_.by_bb, x[3], 1), 1),
                formulas_.ties ? narrowed(jvp, shared) : jvp};
        });
    // Autograd divides first, and sums each input's share apart.
    const auto share = [&](Binary::Weighted first, const Array& direction) {
        const auto count = static_cast<double>(averages(call) ? direction.size() : 1);
        const Array terms = by_elements({direction, in[0], in[1]}, [&](const Arrays& x) {
            return Arrays{first(x[0] / count, x[1], x[2])};
        })[0];
        return reshape(sum(reshape(terms, {terms.size()}), {0}), {});
    };
    const auto by_shares = [&] {
        return (v[0] ? share(formulas_.by_a, v[0]) : Array()) +
               (v[1] ? share(formulas_.by_b, v[1]) : Array());
    };
    return {gradients(call, results),
            {reduces(call) ? either(reduced(call, results[2]), {by_shares}) : results[2]}};
}

} // namespace gradcheck
