#include "ops/reduce/lane_reduction.hpp"

#include "ops/common/rows.hpp"

namespace gradcheck {
namespace {

Rows rows_of(const Call& call) { return {call.shape("x"), call.attr("axis").integers()}; }

} // namespace

void LaneReduction::resolve(Call& call) const { resolve_reduction(call); }

Shape LaneReduction::pieces(const Call& call) const { return {reduced_lanes(call).count()}; }

void LaneReduction::define(const Call& call, const Shape& piece, Terms& terms) const {
    terms.add(0, piece[0], definition(call, positions(call, piece[0]), terms));
}

Shape LaneReduction::readers(const Call& call, Place input) const {
    return {reduced_lanes(call).lane_of(input.position)};
}

Shape LaneReduction::writers(const Call& /*call*/, std::size_t /*output*/, Index position) const {
    return {position};
}

Arrays LaneReduction::forward(const Call& call, const Named& in) const {
    const Arrays y = by_rows({rows_of(call).matrix(in["x"])},
                             [&](const Arrays& block) { return Arrays{value(call, block[0])}; });
    return {reshape(y[0], call.outputs[0].shape)};
}

Named LaneReduction::backward(const Call& call, const Named& in, const Arrays& gy) const {
    const Rows rows = rows_of(call);
    const Arrays grads =
        by_rows({rows.matrix(in["x"]), rows.column(gy[0])},
                [&](const Arrays& block) { return Arrays{block[1] * gradient(call, block[0])}; });
    return {call, {{"x", rows.restore(grads[0])}}};
}

SecondOrder LaneReduction::double_backward(const Call& call, const Named& in, const Arrays& gy,
                                           const Named& v) const {
    const Rows rows = rows_of(call);
    const Arrays results = by_rows(
        {rows.matrix(in["x"]), rows.column(gy[0]), rows.matrix(v["x"])}, [&](const Arrays& block) {
            return Arrays{block[1] * hessian_times(call, block[0], block[2]),
                          along(call, block[0], block[2])};
        });
    return {{call, {{"x", rows.restore(results[0])}}},
            {reshape(results[1], call.outputs[0].shape)}};
}

std::vector<Index> LaneReduction::positions(const Call& call, Index lane) {
    const Lanes lanes = reduced_lanes(call);
    std::vector<Index> all;
    for (Index step = 0; step < lanes.length(); ++step) {
        all.push_back(lanes.position(lane, step));
    }
    return all;
}

std::vector<Real> LaneReduction::read_all(const std::vector<Index>& positions, Terms& terms) {
    std::vector<Real> x;
    for (const Index position : positions) {
        x.push_back(terms.read(0, position));
    }
    return x;
}

Array LaneReduction::along(const Call& call, const Array& x, const Array& v) const {
    return dot(gradient(call, x), v, {1});
}

} // namespace gradcheck
