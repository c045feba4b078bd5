#include "checker/oracle/precise/evaluation.hpp"

#include "base/array/deferred.hpp"
#include "base/array/passes.hpp"
#include "base/core/dtype_table.hpp"
#include "base/core/signature.hpp"
#include "checker/oracle/precise/leeway.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// By effort. With 48, a right element passes 8 of its own measured deviations once in 5 billion.
constexpr std::array<int, Evaluation::greatest_effort + 1> graph_shadows{4, 16, 48};

Independence independence_of(const Evaluation::Problem& problem, int order) {
    // fp8 has so few values that even random ones repeat.
    return problem.data.independent.at(order) && !reads_fp8(problem.call) ? Independence::known
                                                                          : Independence::measured;
}

/// Storing a value is a rounding of its own if any node's accumulator is wider than it.
Precision between_nodes(const Standard& standard, int order) {
    Precision precision = standard.precisions[order];
    for (const std::vector<Precision>& node : standard.nodes) {
        for (const Precision& own : std::span(node).first(order + 1)) {
            if (is_wider(own.accumulator, precision.accumulator)) {
                precision.accumulator = own.accumulator;
            }
        }
    }
    return precision;
}

Bounds bounds_of(const std::shared_ptr<const Arithmetic>& arithmetic, const Array& array) {
    const Body& body = array.body();
    const auto span = [&](const Plane& plane) {
        return std::span<const double>(elements(plane), plane ? body.size : 0);
    };
    return {
        span(body.value),
        span(body.low),
        span(body.worst),
        span(body.variance),
        span(body.slack),
        true,
        !body.lineage.staged_slack,
        body.lineage,
        std::make_shared<std::pair<std::shared_ptr<const Arithmetic>, Array>>(arithmetic, array)};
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
          {problem_->call.dtype, precision, independence_of(*problem_, order), fused})) {
    arithmetic_.defers = problem_->call.nodes.empty();
}

Evaluation::Evaluation(std::shared_ptr<const Problem> problem, int order, const Standard& standard,
                       int effort)
    : Evaluation(std::move(problem), order, between_nodes(standard, order), standard.fused) {
    precision_ = standard.precisions[order];
    effort_ = std::min(effort, greatest_effort);
    const Independence independence = independence_of(*problem_, order);
    for (const std::vector<Precision>& node : standard.nodes) {
        NodeModels& models = nodes_.emplace_back();
        // `along` runs a pass beyond the order.
        for (int pass = 0; pass < std::ssize(passes); ++pass) {
            models.emplace_back(problem_->call.dtype, node[std::min(pass, order)], independence);
        }
    }
}

Evaluation Evaluation::with_models(const std::function<void(ErrorModel&)>& change) const {
    Evaluation other = *this;
    change(*other.arithmetic_.model);
    for (NodeModels& node : other.nodes_) {
        std::ranges::for_each(node, change);
    }
    return other;
}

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
    return with_models([choice](ErrorModel& model) { model.choice = choice; });
}

Evaluation Evaluation::as_shadow(Shadow shadow) const {
    Evaluation other = *this;
    other.arithmetic_.shadow = std::move(shadow);
    return other;
}

Evaluation Evaluation::without_storage() const {
    return with_models([](ErrorModel& model) { model = model.without_storage(); });
}

std::vector<Acceptable> Evaluation::run() const {
    const auto arithmetic = std::make_shared<const Arithmetic>(arithmetic_);
    const auto run_in = [this](const Arithmetic& own) {
        return run_kernels(own, problem_->call, order_, problem_->data.frame, load_draws(own));
    };
    return described(arithmetic,
                     problem_->call.nodes.size() > 1
                         ? run_graph(*arithmetic, nodes_, graph_shadows.at(effort_), run_in)
                         : run_in(*arithmetic));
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
        if (array.size() != element_count(slot.shape)) {
            throw std::logic_error("a kernel returned " + to_string(array.shape()) + " for " +
                                   slot.name + to_string(slot.shape));
        }
        const auto find = [arithmetic, array](Index first, Index count) {
            return bounds_of(arithmetic, part_of(array, first, count));
        };
        const Index row = deferred_row(array);
        tensor.bounds =
            row > 0 ? TensorBounds(find, array.size(), row) : bounds_of(arithmetic, array);
        tensor.leeway = [evaluation = *this, tensor](std::span<const Index> positions) {
            return leeway_of(evaluation, tensor, positions);
        };
    }
    return tensors;
}

} // namespace gradcheck
