#include "checker/diagnosis/diagnosis.hpp"

#include "checker/diagnosis/failure.hpp"
#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

#include <algorithm>

namespace gradcheck {
namespace diagnosis {

std::string spoken_name(const Source& source) {
    const std::string& name = source.operand->name;
    if (source.list == &Frame::grad_outputs) {
        return name == "y" ? "the upstream gradient" : "the upstream gradient of " + name;
    }
    return source.is_input() ? name : "the direction for " + name;
}

namespace {

/// Under finite differences, only the worst elements' true values are known.
Failure failure_of(const Scene& scene, const Slot& slot, const TensorResult& verdict) {
    Failure failure{slot, verdict};
    if (!scene.oracle.knows_truth()) {
        for (const Element& element : verdict.worst) {
            if (element.budget_used > 1) {
                failure.failing.push_back(std::ssize(failure.got));
                failure.got.push_back(element.got);
                failure.want.push_back(element.want);
                failure.budget.push_back(element.budget);
            }
        }
        return failure;
    }
    const Tensor& got = scene.run[slot];
    // The effort at which it was given up.
    Question question = scene;
    const Shortfall shortfall{static_cast<double>(verdict.failed) /
                                  static_cast<double>(verdict.elements),
                              verdict.worst.empty() ? 0 : verdict.worst[0].budget_used};
    while (const auto effort = scene.oracle.greater_effort(question, shortfall)) {
        question.effort = *effort;
    }
    for (const Acceptable& tensor : scene.oracle.expect(question, slot.order).tensors) {
        if (tensor.slot.name != slot.name || !tensor.has_bounds()) {
            continue;
        }
        const Plane zeros = or_zeros(nullptr, got.size());
        const ElementBounds bounds(tensor, zeros);
        const std::vector<bool> failing = failing_elements(tensor, got);
        failure.got = got.values();
        for (Index i = 0; i < got.size(); ++i) {
            failure.want.push_back(bounds.v[i]);
            failure.budget.push_back(bounds.hidden(i) - ulp(bounds.format, bounds.v[i]) / 2);
            if (failing[i]) {
                failure.failing.push_back(i);
            }
        }
    }
    return failure;
}

std::vector<Finding> findings(const Failure& failure, Experiments& tries) {
    std::vector<Finding> found;
    const auto first_of = [&](std::initializer_list<Test*> tests) {
        return std::any_of(tests.begin(), tests.end(), [&](Test* test) {
            const Clue clue = test(failure, tries);
            if (clue) {
                found.push_back(*clue);
            }
            return clue.has_value();
        });
    };
    if (failed_by(failure.verdict, Rule::tie)) {
        return {{"tie", "only where inputs tie: each share of the gradient is allowed alone, but "
                        "no way to share it gives them all"}};
    }
    if (failed_by(failure.verdict, Rule::draw) || first_of({unrepeatable, only_with_strides})) {
        return found;
    }
    if (!tries.scene.oracle.knows_truth()) {
        first_of({all_zeros, symmetric_input, fp32_inside_fp64, operand_ignored, common_factor,
                  narrower_working_dtype, straight_through});
        return found;
    }
    if (failed_by(failure.verdict, Rule::bias)) {
        first_of({truncation, undeclared_tensor_cores});
    } else if (failed_by(failure.verdict, Rule::noise)) {
        first_of({truncation, narrowed_result, undeclared_tensor_cores, lower_precision,
                  undeclared_fast_math});
    } else if (failed_by(failure.verdict, Rule::width)) {
        first_of({narrowed_result});
    } else if (failure.failing.empty()) {
        // A further run failed it, on data that is gone.
    } else if (failed_by(failure.verdict, Rule::memory)) {
        first_of({confined});
    } else {
        // The most specific cause comes first.
        const bool explained =
            first_of({truncation, special_values, one_input_value, magnitudes, only_for_subset,
                      all_zeros, narrowed_result, narrowed_input, undeclared_tensor_cores,
                      lower_precision, wrong_scale, operand_ignored, attribute_misread, rearranged,
                      operand_rearranged, terms_dropped, overwritten});
        if (explained && found.back().kind == "narrow_precision" &&
            !found.back().text.starts_with("TF32")) {
            first_of({narrower_working_dtype});
        } else if (!explained) {
            const bool scaled = first_of({common_factor});
            first_of({undeclared_fast_math});
            if (!first_of({input_range, confined, not_zero}) && !scaled) {
                first_of({row_by_row, narrower_working_dtype});
            }
            first_of({wrong_forward});
        }
    }
    return found;
}

/// A tier is worth naming only if it explains every tensor that fails.
void drop_partial_tiers(std::span<const TensorResult> results, Record& found) {
    const auto is_tier = [](const Evidence& it) { return it.finding->kind == "tier"; };
    if (std::ranges::count_if(found, is_tier) <
        std::ranges::count(results, Status::fail, &TensorResult::status)) {
        std::erase_if(found, is_tier);
    }
}

} // namespace
} // namespace diagnosis

Record diagnose(const Scene& scene, std::span<const TensorResult> results) {
    diagnosis::Experiments tries(scene, results);
    Record found;
    for (const Slot& slot : slots(scene.call)) {
        const auto result = std::ranges::find(results, slot.name, &TensorResult::name);
        // A run in fp32 may have explained it already, and more sharply.
        if (result == results.end() || result->status != Status::fail || !scene.run[slot] ||
            (scene.oracle.finds_tier() && !result->diagnosis.empty())) {
            continue;
        }
        try {
            for (Finding& finding :
                 diagnosis::findings(diagnosis::failure_of(scene, slot, *result), tries)) {
                found.push_back({.tensor = slot.name, .finding = std::move(finding)});
            }
        } catch (const std::exception&) {
            continue; // A device or a reference may refuse altered data in any way.
        }
    }
    diagnosis::drop_partial_tiers(results, found);
    return found;
}

} // namespace gradcheck
