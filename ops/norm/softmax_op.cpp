#include "ops/norm/softmax_op.hpp"

#include "ops/common/rows.hpp"
#include "ops/norm/exponentials.hpp"

namespace gradcheck {
namespace {

Arrays by_lanes(const Call& call, Arrays operands,
                const std::function<Arrays(const Arrays&)>& body) {
    const Rows rows(call.shape("x"), {call.attr("axis").integer()});
    for (Array& operand : operands) {
        operand = rows.matrix(operand);
    }
    Arrays results = by_rows(operands, body);
    for (Array& result : results) {
        result = rows.restore(result);
    }
    return results;
}

} // namespace

SoftmaxOp::SoftmaxOp(const char* name, const char* summary)
    : LanewiseOp({name,
                  "norm",
                  summary,
                  {{"x"}},
                  {{"axis", Attribute::Type::integer, -1, "The axis to normalise."}}}) {}

void SoftmaxOp::define(const Call& call, const Shape& piece, Terms& terms) const {
    const Lanes lanes = lanes_of(call);
    std::vector<Real> x;
    for (Index j = 0; j < lanes.length(); ++j) {
        x.push_back(terms.read(0, lanes.position(piece[0], j)));
    }
    Index j = 0;
    for (const Real& log_p : log_softmax(x)) {
        terms.add(0, lanes.position(piece[0], j++), definition(log_p));
    }
}

Arrays SoftmaxOp::forward(const Call& call, const Named& in) const {
    return by_lanes(call, {in["x"]},
                    [this](const Arrays& block) { return Arrays{value(block[0])}; });
}

Named SoftmaxOp::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const Arrays grads = by_lanes(call, {in["x"], gy[0]}, [this](const Arrays& block) {
        return Arrays{gradient(block[0], block[1])};
    });
    return {call, {{"x", grads[0]}}};
}

SecondOrder SoftmaxOp::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                       const Named& v) const {
    const Arrays results = by_lanes(call, {in["x"], gy[0], v["x"]}, [this](const Arrays& block) {
        return second_order(block[0], block[1], block[2]);
    });
    return {{call, {{"x", results[0]}}}, {results[1]}};
}

} // namespace gradcheck
