#include "checker/diagnosis/diagnosis.hpp"

#include "checker/diagnosis/failure.hpp"
#include "checker/verdict/yardstick.hpp"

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

/// With no precise oracle, only the worst elements' true values are known.
Failure failure_of(const Scene& scene, const Slot& slot, const TensorResult& verdict) {
    Failure failure{slot, verdict};
    if (scene.oracle == nullptr) {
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
    const Tensor& got = scene.got[slot];
    const Precision& precision = scene.standard.precisions[slot.order];
    for (const Truth& truth : scene.oracle->truths(slot.order, precision, scene.standard.fused)) {
        if (truth.slot.name != slot.name) {
            continue;
        }
        const Plane zeros = or_zeros(nullptr, got.size());
        const Yardstick rule(truth.expected, precision, got.dtype(), zeros);
        failure.got = got.values();
        for (Index i = 0; i < got.size(); ++i) {
            failure.want.push_back(rule.v[i]);
            failure.budget.push_back(rule.allowed(i) + rule.k[i] + ulp(rule.format, rule.v[i]) / 2);
            if (rule.use(i, failure.got[i]) > 1) {
                failure.failing.push_back(i);
            }
        }
    }
    return failure;
}

std::vector<Finding> findings(const Failure& failure, Laboratory& lab) {
    std::vector<Finding> found;
    const auto first_of = [&](std::initializer_list<Test*> tests) {
        return std::any_of(tests.begin(), tests.end(), [&](Test* test) {
            const Clue clue = test(failure, lab);
            if (clue) {
                found.push_back(*clue);
            }
            return clue.has_value();
        });
    };
    const std::string& rule = failure.verdict.rule;
    if (rule == "tie") {
        return {{"tie", "only where inputs tie: each share of the gradient is allowed alone, but "
                        "together they do not add up to it"}};
    }
    if (rule == "draw" || first_of({unrepeatable, only_with_strides})) {
        return found;
    }
    if (lab.scene.oracle == nullptr) {
        first_of({all_zeros, operand_ignored, common_factor});
        return found;
    }
    if (rule == "bias") {
        first_of({truncation});
    } else if (failure.failing.empty()) {
        // A further run failed it, on data that is gone.
    } else if (rule == "memory") {
        first_of({confined});
    } else {
        // The most specific cause comes first.
        const bool explained =
            first_of({truncation, special_values, one_input_value, magnitudes, only_for_subset,
                      all_zeros, lower_precision, operand_ignored, attribute_misread, rearranged,
                      operand_rearranged, terms_dropped, overwritten});
        if (!explained) {
            const bool scaled = first_of({common_factor});
            if (!first_of({input_range, confined, not_zero}) && !scaled) {
                first_of({row_by_row});
            }
            first_of({wrong_forward});
        }
    }
    return found;
}

/// A tier is worth naming only if it explains every tensor that fails.
void drop_partial_tiers(std::span<TensorResult> results) {
    const auto is_tier = [](const Finding& finding) { return finding.kind == "tier"; };
    const auto unexplained = [&](const TensorResult& result) {
        return result.status == Status::fail &&
               std::none_of(result.diagnosis.begin(), result.diagnosis.end(), is_tier);
    };
    if (std::any_of(results.begin(), results.end(), unexplained)) {
        for (TensorResult& result : results) {
            std::erase_if(result.diagnosis, is_tier);
        }
    }
}

} // namespace
} // namespace diagnosis

void diagnose(const Scene& scene, std::span<TensorResult> results) {
    const auto failed = [](const TensorResult& result) { return result.status == Status::fail; };
    if (std::none_of(results.begin(), results.end(), failed)) {
        return;
    }
    diagnosis::Laboratory lab(scene, results);
    for (const Slot& slot : slots(scene.call)) {
        for (TensorResult& result : results) {
            if (result.name != slot.name || !failed(result) || !scene.got[slot]) {
                continue;
            }
            try {
                for (Finding& finding :
                     diagnosis::findings(diagnosis::failure_of(scene, slot, result), lab)) {
                    result.diagnosis.push_back(std::move(finding));
                }
            } catch (const std::exception&) {
                // A device or a reference may refuse altered data in any way; the verdict stands.
                break;
            }
        }
    }
    diagnosis::drop_partial_tiers(results);
}

} // namespace gradcheck
