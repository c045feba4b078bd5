#include "checker/verdict/graph_ties.hpp"

#include "base/scalar/double_double.hpp"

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

/// An element of a gradient that has a range of right values.
struct Free {
    std::size_t slot;
    Index position;
    double middle;
    double distance; ///< Of the device's value from the middle; 0 if rounding explains it.
};

std::vector<Free> free_elements(const Frame& got, std::span<const Truth> truths,
                                std::span<const TensorResult> results) {
    std::vector<Free> found;
    for (std::size_t slot = 0; slot < truths.size(); ++slot) {
        const Expected& expected = truths[slot].expected;
        const Tensor& gradient = got[truths[slot].slot];
        for (Index i = 0; results[slot].on_kink > 0 && i < std::ssize(expected.slack); ++i) {
            if (expected.slack[i] == 0) {
                continue;
            }
            const double middle = expected.value[i];
            const double distance = gradient.at(i) - middle;
            const double noise = 2 * entry(expected.worst, i) + ulp(gradient.dtype(), middle);
            if (is_finite(distance)) {
                found.push_back({slot, i, middle, std::abs(distance) > noise ? distance : 0});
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

/// How far <g, v> lies from the middle of its range, over how far it may, with v the device's
/// distances; if that is at most 1, with a v that moves tied inputs together. NaN if it is unknown.
double range_used(const PreciseOracle& oracle, const Frame& got, std::span<const Truth> truths,
                  const Precision& precision, std::span<const Free> elements, double farthest) {
    // The model of a graph that runs node by node is the looser one, so it serves for both.
    const ErrorModel model(oracle.call().dtype, precision, false);
    Arithmetic on_largest = Arithmetic::tracked(model);
    on_largest.model->takes_largest = true;
    const std::vector<Truth> largest = oracle.evaluate(on_largest, 1, {});
    const auto along = [&](const auto& direction_of) {
        Tensors directions(got.inputs.size());
        for (const Truth& truth : truths) {
            directions[truth.slot.operand] = Tensor::filled(DType::fp64, truth.slot.shape, 0);
        }
        DoubleDouble projection;
        double rounding = 0;
        for (const Free& element : elements) {
            const Truth& truth = truths[element.slot];
            const Tensor& gradient = got[truth.slot];
            const Index i = element.position;
            if (const double v = direction_of(element); v != 0) {
                directions[truth.slot.operand].set(i, v);
                projection += DoubleDouble(gradient.at(i)) * DoubleDouble(v);
                rounding += std::abs(v) *
                            std::max(rounding_of(truth, gradient, precision, i),
                                     rounding_of(largest[element.slot], gradient, precision, i));
            }
        }
        const Range range = range_along(oracle, model, directions);
        const double excess = std::abs((projection - range.middle).high);
        return is_finite(excess + range.radius + rounding)
                   ? excess / (range.radius + rounding + 0x1p-1022)
                   : std::nan("");
    };
    const double apart = along([&](const Free& it) { return it.distance / farthest; });
    if (apart > 1 || std::isnan(apart)) {
        return apart;
    }
    return along([](const Free& it) { return it.middle > 0 ? 1 : it.middle < 0 ? -1 : 0; });
}

} // namespace

void judge_graph_ties(const PreciseOracle& oracle, const Frame& got, std::span<const Truth> truths,
                      std::span<TensorResult> results) {
    if (std::ranges::find(results, Status::fail, &TensorResult::status) != results.end()) {
        return;
    }
    const std::vector<Free> elements = free_elements(got, truths, results);
    const auto farthest = std::ranges::max_element(
        elements, {}, [](const Free& it) { return std::abs(it.distance); });
    if (farthest == elements.end() || farthest->distance == 0 ||
        std::ranges::none_of(oracle.call().nodes, can_tie)) {
        return;
    }
    TensorResult& result = results[farthest->slot];
    const double distance = std::abs(farthest->distance);
    const double used = range_used(oracle, got, truths, result.precision, elements, distance);
    if (std::isnan(used)) {
        result.status = Status::inconclusive;
        result.message = "a NaN or an infinity in the graph hides whether the gradients of its "
                         "tied maxima add up";
    } else if (used > 1) {
        const Truth& truth = truths[farthest->slot];
        Element worst = judge_element(truth.slot, got[truth.slot], truth.expected, result.precision,
                                      farthest->position);
        worst.budget_used = std::min(used, 1e300);
        worst.budget = distance / worst.budget_used;
        result.status = Status::fail;
        result.rule = "tie";
        result.failed = std::ranges::count(elements, farthest->slot, &Free::slot);
        result.worst = {worst};
        result.message = fmt::format("no way to share the gradients of the graph's tied maxima "
                                     "gives these {} elements together",
                                     result.failed);
    }
}

} // namespace gradcheck
