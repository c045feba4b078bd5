#include "checker/oracle/precise/evaluation.hpp"

#include "base/array/body.hpp"
#include "base/array/passes.hpp"
#include "base/core/signature.hpp"
#include "checker/oracle/precise/leeway.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// A computed value that is read twice has the same error in both places. No sum's terms show that.
bool reuses_a_value(const Call& call) {
    std::vector<std::size_t> computed;
    for (const Node& node : nodes_of(call)) {
        std::ranges::copy_if(node.arguments, std::back_inserter(computed),
                             [&](std::size_t value) { return value >= call.inputs.size(); });
    }
    std::ranges::sort(computed);
    return std::ranges::adjacent_find(computed) != computed.end();
}

Independence independence_of(const Evaluation::Problem& problem, int order) {
    // fp8 has so few values that even random ones repeat.
    const bool few_values = reads_fp8(problem.call);
    return problem.data.independent.at(order) && !few_values ? Independence::known
           : reuses_a_value(problem.call)                    ? Independence::none
                                                             : Independence::measured;
}

} // namespace

Frame Evaluation::Problem::frame_with_draws() const {
    Frame frame = data.frame;
    for (const Drawn& drawn : draws) {
        frame.inputs.push_back(drawn.values);
    }
    return frame;
}

Evaluation::Evaluation(std::shared_ptr<const Problem> problem, int order,
                       const Precision& precision, bool fused)
    : problem_(std::move(problem)), order_(order), precision_(precision),
      arithmetic_(Arithmetic::tracked(
          {problem_->call.dtype, precision, independence_of(*problem_, order), fused})) {}

Evaluation Evaluation::of_order(int order) const {
    Evaluation other = *this;
    other.order_ = order;
    return other;
}

Evaluation Evaluation::along(Tensors directions) const {
    Problem problem = *problem_;
    problem.call.order = 2;
    problem.data.frame.directions = std::move(directions);
    Evaluation other = of_order(2);
    other.problem_ = std::make_shared<const Problem>(std::move(problem));
    return other;
}

Evaluation Evaluation::choosing(Choice choice) const {
    Evaluation other = *this;
    other.arithmetic_.model->choice = choice;
    return other;
}

Evaluation Evaluation::as_shadow(Shadow shadow) const {
    Evaluation other = *this;
    other.arithmetic_.shadow = std::move(shadow);
    return other;
}

Evaluation Evaluation::without_storage() const {
    Evaluation other = *this;
    other.arithmetic_.model = model().without_storage();
    return other;
}

std::vector<Acceptable> Evaluation::run() const {
    const auto arithmetic = std::make_shared<const Arithmetic>(arithmetic_);
    return described(arithmetic, run_kernels(*arithmetic, problem_->call, order_,
                                             problem_->data.frame, load_draws(*arithmetic)));
}

std::optional<std::array<std::vector<Acceptable>, 2>> Evaluation::run_with_gradients() const {
    const auto arithmetic = std::make_shared<const Arithmetic>(arithmetic_);
    const auto both =
        run_both_passes(*arithmetic, problem_->call, problem_->data.frame, load_draws(*arithmetic));
    if (!both) {
        return std::nullopt;
    }
    return std::array{of_order(0).described(arithmetic, both->at(0)),
                      of_order(1).described(arithmetic, both->at(1))};
}

Arrays Evaluation::load_draws(const Arithmetic& arithmetic) const {
    Arrays draws;
    for (const Drawn& drawn : problem_->draws) {
        const Array like = arithmetic.load(drawn.values);
        const Array known =
            drawn.slack.empty() ? like : exact(like, like.shape(), like.values(), drawn.slack);
        draws.push_back(drawn.rounded ? stored(known) : known);
    }
    return draws;
}

std::vector<Acceptable> Evaluation::described(const std::shared_ptr<const Arithmetic>& arithmetic,
                                              const Arrays& arrays) const {
    std::vector<Acceptable> tensors;
    for (const Slot& slot : slots_of_order(problem_->call, order_)) {
        const Array& array = arrays[tensors.size()];
        Acceptable& tensor =
            tensors.emplace_back(blank_acceptable(slot, problem_->call.dtype, precision_));
        if (!array) {
            continue;
        }
        const Body& body = array.body();
        if (body.size != element_count(slot.shape)) {
            throw std::logic_error("a kernel returned " + to_string(body.shape) + " for " +
                                   slot.name + to_string(slot.shape));
        }
        const auto span = [&](const Plane& plane) {
            return std::span<const double>(elements(plane), plane ? body.size : 0);
        };
        tensor.bounds = {span(body.value),          span(body.low),   span(body.worst),
                         span(body.variance),       span(body.slack), model().statistical,
                         !body.lineage.staged_slack};
        tensor.lineage = body.lineage;
        tensor.owner = std::make_shared<std::pair<std::shared_ptr<const Arithmetic>, Array>>(
            arithmetic, array);
        tensor.leeway = [evaluation = *this, tensor](std::span<const Index> positions) {
            return leeway_of(evaluation, tensor, positions);
        };
    }
    return tensors;
}

} // namespace gradcheck
