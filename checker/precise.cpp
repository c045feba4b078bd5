#include "checker/precise.hpp"

#include "array/body.hpp"
#include "array/passes.hpp"

namespace gradcheck {
namespace {

Truth truth_of(const Slot& slot, const Array& array, bool statistical, bool exact_kinks) {
    Truth truth{slot, {.statistical = statistical, .exact_kinks = exact_kinks}, {}, array};
    if (!array) {
        return truth;
    }
    const Body& body = array.body();
    if (body.size != element_count(slot.shape)) {
        throw std::logic_error("a kernel returned " + to_string(body.shape) + " for " + slot.name +
                               to_string(slot.shape));
    }
    const auto span = [&](const Plane& plane) {
        return std::span<const double>(elements(plane), plane ? body.size : 0);
    };
    truth.expected = {span(body.value), span(body.low), span(body.worst), span(body.variance),
                      span(body.slack), statistical,    exact_kinks};
    truth.lineage = body.lineage;
    return truth;
}

} // namespace

PreciseOracle::PreciseOracle(Call call, Data data, std::vector<Drawn> draws)
    : call_(std::move(call)), data_(std::move(data)), draws_(std::move(draws)) {}

const std::vector<Truth>& PreciseOracle::truths(int order, const Precision& precision, bool fused) {
    for (const Pass& known : passes_) {
        if (known.order == order && known.precision == precision && known.fused == fused) {
            return known.truths;
        }
    }
    const bool statistical = data_.independent.at(order);
    Pass& pass = passes_.emplace_back(
        Pass{order, precision, fused,
             Arithmetic::tracked({call_.dtype, precision, statistical, fused})});
    pass.truths = evaluate(pass.arithmetic, order, data_.frame.directions);
    return pass.truths;
}

std::vector<Truth> PreciseOracle::evaluate(const Arithmetic& arithmetic, int order,
                                           const Tensors& directions) const {
    Arrays draws;
    for (const Drawn& drawn : draws_) {
        const Array like = arithmetic.load(drawn.values);
        const Array known =
            drawn.slack.empty() ? like : exact(like, like.shape(), like.values(), drawn.slack);
        draws.push_back(drawn.rounded ? stored(known) : known);
    }
    Call call = call_;
    call.order = std::max(call.order, order);
    Frame frame = data_.frame;
    frame.directions = directions;
    const Arrays arrays = run_kernels(arithmetic, call, order, frame, draws);
    const bool statistical = arithmetic.model && arithmetic.model->statistical;
    std::vector<Truth> truths;
    for (const Slot& slot : slots_of_order(call, order)) {
        truths.push_back(truth_of(slot, arrays[truths.size()], statistical, call.nodes.empty()));
    }
    return truths;
}

Frame PreciseOracle::frame_with_draws() const {
    Frame frame = data_.frame;
    for (const Drawn& drawn : draws_) {
        frame.inputs.push_back(drawn.values);
    }
    return frame;
}

} // namespace gradcheck
