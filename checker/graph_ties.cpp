#include "checker/graph_ties.hpp"

#include "scalar/double_double.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

double entry(std::span<const double> plane, Index i) { return plane.empty() ? 0 : plane[i]; }

/// Whether the op has ties when all its inputs are equal.
bool can_tie(const Node& node) {
    Tensors zeros;
    for (const Operand& input : node.call.inputs) {
        zeros.emplace_back(Tensor::filled(input.dtype, {}, 0), input.shape,
                           Shape(input.shape.size()), 0);
    }
    return !node.call.definition->ties(node.call, zeros).empty();
}

/// An element of a gradient that has a range of right values, and is not in the middle of it.
struct Departure {
    std::size_t slot;
    Index position;
    double distance;
};

std::vector<Departure> departures(const Frame& got, std::span<const Truth> truths,
                                  std::span<const TensorResult> results) {
    std::vector<Departure> found;
    for (std::size_t slot = 0; slot < truths.size(); ++slot) {
        const Truth& truth = truths[slot];
        const Expected& expected = truth.expected;
        for (Index i = 0; results[slot].on_kink > 0 && i < std::ssize(expected.slack); ++i) {
            const double distance =
                expected.slack[i] > 0 ? got[truth.slot].at(i) - expected.value[i] : 0;
            if (is_finite(distance) &&
                std::abs(distance) > 2 * entry(expected.worst, i) +
                                         ulp(got[truth.slot].dtype(), expected.value[i])) {
                found.push_back({slot, i, distance});
            }
        }
    }
    return found;
}

/// The values that <gy, J v> can take.
struct Range {
    DoubleDouble middle;
    double radius = 0;
};

Range range_along(const PreciseOracle& oracle, const ErrorModel& model, const Tensors& directions) {
    const Arithmetic arithmetic = Arithmetic::tracked(model);
    const Frame data = oracle.frame_with_draws();
    Range range;
    for (const Truth& truth : oracle.evaluate(arithmetic, 2, directions)) {
        if (truth.slot.kind != Slot::Kind::jvp) {
            continue;
        }
        const Expected& jvp = truth.expected;
        const std::vector<double> gy = data.grad_outputs[truth.slot.operand].values();
        for (Index i = 0; i < std::ssize(jvp.value); ++i) {
            range.middle += DoubleDouble(jvp.value[i], entry(jvp.low, i)) * DoubleDouble(gy[i]);
            range.radius += std::abs(gy[i]) * entry(jvp.slack, i);
        }
    }
    return range;
}

double rounding_of(const Truth& truth, const Tensor& got, const Precision& precision, Index i) {
    Expected rounding_only = truth.expected;
    rounding_only.slack = {};
    return judge_element(truth.slot, got, rounding_only, precision, i).budget;
}

} // namespace

void judge_graph_ties(const PreciseOracle& oracle, const Frame& got, std::span<const Truth> truths,
                      std::span<TensorResult> results) {
    const Call& graph = oracle.call();
    if (std::ranges::find(results, Status::fail, &TensorResult::status) != results.end()) {
        return;
    }
    const std::vector<Departure> departed = departures(got, truths, results);
    if (departed.empty() || std::ranges::none_of(graph.nodes, can_tie)) {
        return;
    }
    const Departure& farthest = *std::ranges::max_element(
        departed, {}, [](const Departure& it) { return std::abs(it.distance); });
    TensorResult& result = results[farthest.slot];

    Tensors directions(graph.inputs.size());
    for (const Truth& truth : truths) {
        directions[truth.slot.operand] = Tensor::filled(DType::fp64, truth.slot.shape, 0);
    }
    // The model of a graph that runs node by node is the looser one, so it serves for both.
    ErrorModel model(graph.dtype, result.precision, false);
    model.takes_largest = true;
    const Arithmetic on_largest = Arithmetic::tracked(model);
    DoubleDouble projection;
    double rounding = 0;
    for (const std::vector<Truth> largest = oracle.evaluate(on_largest, 1, {});
         const auto& [slot, position, distance] : departed) {
        const Tensor& gradient = got[truths[slot].slot];
        const double v = distance / std::abs(farthest.distance);
        directions[truths[slot].slot.operand].set(position, v);
        projection += DoubleDouble(gradient.at(position)) * DoubleDouble(v);
        rounding += std::abs(v) *
                    std::max(rounding_of(truths[slot], gradient, result.precision, position),
                             rounding_of(largest[slot], gradient, result.precision, position));
    }
    model.takes_largest = false;
    const Range range = range_along(oracle, model, directions);
    const double used = std::abs((projection - range.middle).high) / (range.radius + rounding);
    if (used > 1 && is_finite(projection.high)) {
        const Truth& truth = truths[farthest.slot];
        Element worst = judge_element(truth.slot, got[truth.slot], truth.expected, result.precision,
                                      farthest.position);
        worst.budget_used = std::min(used, 1e300);
        worst.budget = std::abs(farthest.distance) / worst.budget_used;
        result.status = Status::fail;
        result.rule = "tie";
        result.failed = std::ranges::count(departed, farthest.slot, &Departure::slot);
        result.worst = {worst};
        result.message = fmt::format("no way to share the gradients of the graph's tied maxima "
                                     "gives these {} elements together",
                                     result.failed);
    }
}

} // namespace gradcheck
