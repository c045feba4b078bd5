#include "checker/oracle/precise/precise.hpp"

#include "base/array/body.hpp"
#include "base/array/passes.hpp"

#include <algorithm>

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

std::vector<Truth> truths_of(const Call& call, int order, const Arithmetic& arithmetic,
                             const Arrays& arrays) {
    const bool statistical = arithmetic.model && arithmetic.model->statistical;
    std::vector<Truth> truths;
    for (const Slot& slot : slots_of_order(call, order)) {
        truths.push_back(truth_of(slot, arrays[truths.size()], statistical, call.nodes.empty()));
    }
    return truths;
}

} // namespace

PreciseOracle::PreciseOracle(Call call, Data data, std::vector<Drawn> draws)
    : call_(std::move(call)), data_(std::move(data)), draws_(std::move(draws)) {}

const PreciseOracle::Pass* PreciseOracle::find(int order, const Precision& precision,
                                               bool fused) const {
    const auto found = std::ranges::find_if(passes_, [&](const Pass& known) {
        return known.order == order && known.precision == precision && known.fused == fused;
    });
    return found == passes_.end() ? nullptr : &*found;
}

PreciseOracle::Pass PreciseOracle::start(int order, const Precision& precision, bool fused) const {
    return {order, precision, fused,
            std::make_shared<const Arithmetic>(
                Arithmetic::tracked({call_.dtype, precision, data_.independent.at(order), fused}))};
}

const std::vector<Truth>& PreciseOracle::truths(int order, const Precision& precision, bool fused) {
    if (const Pass* known = find(order, precision, fused)) {
        return known->truths;
    }
    Pass pass = start(order, precision, fused);
    pass.truths = evaluate(*pass.arithmetic, order, data_.frame.directions);
    return passes_.emplace_back(std::move(pass)).truths;
}

void PreciseOracle::prepare(std::span<const Precision> precisions, bool fused) {
    const bool one_model = precisions.size() > 1 && precisions[0] == precisions[1] &&
                           data_.independent.at(0) == data_.independent.at(1);
    if (one_model && find(0, precisions[0], fused) == nullptr &&
        find(1, precisions[1], fused) == nullptr) {
        Pass pass = start(0, precisions[0], fused);
        const Arithmetic& arithmetic = *pass.arithmetic;
        if (const auto both =
                run_both_passes(arithmetic, call_, data_.frame, load_draws(arithmetic))) {
            for (const int order : {0, 1}) {
                pass.order = order;
                pass.truths = truths_of(call_, order, arithmetic, both->at(order));
                passes_.push_back(pass);
            }
        }
    }
    truths(0, precisions[0], fused);
}

void PreciseOracle::forget(int order) {
    passes_.remove_if([order](const Pass& pass) { return pass.order <= order; });
}

Arrays PreciseOracle::load_draws(const Arithmetic& arithmetic) const {
    Arrays draws;
    for (const Drawn& drawn : draws_) {
        const Array like = arithmetic.load(drawn.values);
        const Array known =
            drawn.slack.empty() ? like : exact(like, like.shape(), like.values(), drawn.slack);
        draws.push_back(drawn.rounded ? stored(known) : known);
    }
    return draws;
}

std::vector<Truth> PreciseOracle::evaluate(const Arithmetic& arithmetic, int order,
                                           const Tensors& directions) const {
    Call call = call_;
    call.order = std::max(call.order, order);
    Frame frame = data_.frame;
    frame.directions = directions;
    return truths_of(call, order, arithmetic,
                     run_kernels(arithmetic, call, order, frame, load_draws(arithmetic)));
}

Frame PreciseOracle::frame_with_draws() const {
    Frame frame = data_.frame;
    for (const Drawn& drawn : draws_) {
        frame.inputs.push_back(drawn.values);
    }
    return frame;
}

} // namespace gradcheck
