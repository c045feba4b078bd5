#include "ops/norm/softmax_op.hpp"

#include "ops/common/rows.hpp"
#include "ops/norm/exponentials.hpp"

namespace gradcheck {
namespace {

Rows softmax_rows(const Call& call) { return {call.shape("x"), {call.attr("axis").integer()}}; }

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
    const Rows rows = softmax_rows(call);
    const auto formula = [this](const Call&, const Arrays& block) { return value(block[0]); };
    return {rows.restore(by_rows_when_read(call, {rows.matrix(in["x"])}, formula))};
}

Named SoftmaxOp::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const Rows rows = softmax_rows(call);
    const Array grad = by_rows_when_read(
        call, {rows.matrix(in["x"]), rows.matrix(gy[0])},
        [this](const Call&, const Arrays& block) { return gradient(block[0], block[1]); });
    return {call, {{"x", rows.restore(grad)}}};
}

SecondOrder SoftmaxOp::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                       const Named& v) const {
    const Rows rows = softmax_rows(call);
    const Arrays results =
        by_rows({rows.matrix(in["x"]), rows.matrix(gy[0]), rows.matrix(v["x"])},
                [this](const Arrays& block) { return second_order(block[0], block[1], block[2]); });
    return {{call, {{"x", rows.restore(results[0])}}}, {rows.restore(results[1])}};
}

} // namespace gradcheck
