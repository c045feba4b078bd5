#include "checker/explore/shrink.hpp"

#include "checker/data/inputs.hpp"
#include "checker/explore/dimensions.hpp"
#include "checker/explore/simpler.hpp"
#include "checker/explore/size_findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <numeric>

namespace gradcheck::exploring {
namespace {

using Clock = std::chrono::steady_clock;
using Care = Subject::Care;

constexpr int most_checks = 600;
constexpr auto most_time = std::chrono::seconds(30); ///< For kernels that are slow or that hang.
constexpr int most_rounds = 6;
/// A case that barely fails convinces nobody, and another draw of its data would pass.
constexpr double plain_severity = 4;
constexpr Index most_values_given = 4096;

class Shrinker {
  public:
    Shrinker(Case spec, Result result, const Subject& subject)
        : subject_(subject), dtype_(spec.dtypes[0]), spec_(std::move(spec)),
          result_(std::move(result)), symptom_(symptom_of(result_)),
          least_severity_(std::min(symptom_.severity / 2, plain_severity)) {}

    Shrunk run() && {
        const Case original = spec_;

        blame_one_layout();
        if (symptom_.order < spec_.order) {
            adopt(up_to(symptom_.order));
        }
        reduce();
        if (pin_values()) {
            reduce();
        }
        std::vector<Finding> findings =
            size_findings(spec_, [this](const Case& other) { return outcome_of(check(other)); });
        Shrunk shrunk;
        for (const Simpler& simpler : simpler_cases(spec_)) {
            if (const auto known = needed_.find(simpler.feature); known != needed_.end()) {
                shrunk.needs.insert(simpler.feature);
                if (known->second == Outcome::passes) {
                    findings.push_back(simpler.if_needed);
                }
            }
        }
        diagnose(original);
        findings.push_back({"smallest_case",
                            (has_time() ? "smallest failing " : "shrinking was cut short where ") +
                                shapes_in_words(spec_)});
        for (const Finding& finding : findings) {
            add_finding(result_, finding);
        }
        shrunk.failure = {tidy(), std::move(result_)};
        return shrunk;
    }

    Case plainer() && {
        simplify();
        if (has_given_values()) {
            reduce();
        }
        return tidy();
    }

  private:
    Case tidy() {
        for (auto* tensors : {&spec_.grad_outputs, &spec_.directions}) {
            std::erase_if(*tensors, [](const auto& entry) {
                return entry.second.source == TensorSpec::Source::domain &&
                       entry.second.memory == Memory{};
            });
        }
        return std::move(spec_);
    }

    [[nodiscard]] bool has_time() const {
        return checks_ < most_checks && Clock::now() < deadline_ && !subject_.is_interrupted();
    }

    /// None if the case cannot be checked.
    std::optional<Result> check(const std::optional<Case>& candidate) {
        if (!candidate || !has_time() || !is_valid(*candidate)) {
            return std::nullopt;
        }
        ++checks_;
        const bool oracle_at_fault = symptom_.kind == Symptom::Kind::checker_error;
        return subject_.check(*candidate, oracle_at_fault ? Care::confirmed : Care::unconfirmed);
    }

    [[nodiscard]] bool is_valid(const Case& candidate) const {
        const std::optional<Call> call = try_resolve(candidate, dtype_);
        return call &&
               std::all_of(call->outputs.begin(), call->outputs.end(), [&](const Operand& y) {
                   const auto given = candidate.grad_outputs.find(y.name);
                   return given == candidate.grad_outputs.end() || !given->second.values ||
                          given->second.values.size() == element_count(y.shape);
               });
    }

    [[nodiscard]] Outcome outcome_of(const std::optional<Result>& result) const {
        if (!result) {
            return Outcome::other;
        }
        if (const Symptom seen = symptom_of(*result)) {
            return seen.kind == symptom_.kind && seen.tensor == symptom_.tensor
                       ? Outcome::fails_alike
                       : Outcome::other;
        }
        // A tensor that went unchecked, or is not there, did not pass.
        const bool judged = std::any_of(
            result->tensors.begin(), result->tensors.end(), [&](const TensorResult& it) {
                return it.status == Status::pass &&
                       (it.name == symptom_.tensor || symptom_.tensor.empty());
            });
        return judged ? Outcome::passes : Outcome::other;
    }

    /// Takes the candidate if it fails in the same way, and plainly enough.
    bool adopt(const std::optional<Case>& candidate, Outcome* outcome = nullptr) {
        std::optional<Result> result = check(candidate);
        const Outcome seen = outcome_of(result);
        if (outcome != nullptr) {
            *outcome = seen;
        }
        const double severity = result ? symptom_of(*result).severity : 0;
        if (seen != Outcome::fails_alike || (severity > 0 && severity < least_severity_)) {
            return false;
        }
        spec_ = *candidate;
        result_ = std::move(*result);
        return true;
    }

    [[nodiscard]] Case up_to(int order) const {
        Case lower = spec_;
        lower.order = order;
        lower.directions.clear();
        if (order == 0) {
            lower.grad_outputs.clear();
        }
        return lower;
    }

    /// The check's own second run has every tensor strided. One of them may be enough.
    void blame_one_layout() {
        if (symptom_.kind != Symptom::Kind::strides) {
            return;
        }
        const Call call = resolve(spec_, dtype_);
        for (std::size_t i = 0; i < call.inputs.size() + call.outputs.size(); ++i) {
            const bool is_input = i < call.inputs.size();
            const Operand& operand =
                is_input ? call.inputs[i] : call.outputs[i - call.inputs.size()];
            if (operand.role != Operand::Role::data || (!is_input && call.order == 0)) {
                continue;
            }
            Case candidate = spec_;
            (is_input ? input_spec(candidate, operand) : candidate.grad_outputs[operand.name])
                .memory = {Memory::Kind::strided};
            const std::optional<Result> result = check(candidate);
            const Symptom seen = result ? symptom_of(*result) : Symptom{};
            if (seen.tensor == symptom_.tensor && seen.kind != Symptom::Kind::strides) {
                spec_ = std::move(candidate);
                result_ = *result;
                symptom_ = seen;
                return;
            }
        }
    }

    /// Until nothing more can go, so that `needed_` describes the case as it ends.
    void reduce() {
        for (int round = 0; round < most_rounds; ++round) {
            const bool smaller = shrink_extents();
            if (!simplify() && !smaller) {
                return;
            }
        }
    }

    bool simplify() {
        needed_.clear();
        bool any = false;
        std::set<std::string> tried;
        for (bool again = true; again;) {
            again = false;
            for (const Simpler& simpler : simpler_cases(spec_)) {
                if (tried.contains(simpler.feature)) {
                    continue;
                }
                Outcome outcome{};
                if (adopt(simpler.spec, &outcome)) {
                    again = any = true;
                    break;
                }
                tried.insert(simpler.feature);
                if (outcome != Outcome::fails_alike && is_valid(simpler.spec) && has_time()) {
                    needed_[simpler.feature] = outcome;
                }
            }
        }
        return any;
    }

    /// The largest first, which makes the later checks cheap.
    bool shrink_extents() {
        const std::vector<Extent> extents = extents_of(spec_);
        std::vector<std::size_t> order(extents.size());
        std::iota(order.begin(), order.end(), 0);
        const auto rank = [&](std::size_t i) {
            return extents[i].is_attribute ? 0 : extents[i].value;
        };
        std::stable_sort(order.begin(), order.end(),
                         [&](auto a, auto b) { return rank(a) > rank(b); });
        bool any = false;
        for (const std::size_t extent : order) {
            any = shrink_extent(extent) || any;
        }
        return any || fold_axes();
    }

    /// Where only the product of two sizes matters, as for rows, one axis can hold it all.
    bool fold_axes() {
        const std::vector<Extent> extents = extents_of(spec_);
        for (std::size_t i = 1; i < extents.size() && !extents[i].is_attribute; ++i) {
            const Extent& outer = extents[i - 1];
            if (outer.owner != extents[i].owner || outer.value < 2 || extents[i].value < 2) {
                continue;
            }
            const auto flat = with_dimension(spec_, i, 1);
            if (flat && adopt(with_dimension(*flat, i - 1, outer.value * extents[i].value))) {
                return true;
            }
        }
        return false;
    }

    /// Tries the sizes at which kernels change behaviour from the smallest up, then bisects.
    bool shrink_extent(std::size_t extent) {
        const Extent before = extents_of(spec_)[extent];
        const auto adopt_size = [&](Index size) {
            return adopt(with_dimension(spec_, extent, size)) ||
                   (has_given_values() && adopt(with_dimension(spec_, extent, size, true)));
        };
        Index too_small = before.is_attribute ? -1 : 0;
        for (Index size = too_small + 1; size < before.value && has_time();
             size = size < 4 || std::has_single_bit(static_cast<std::uint64_t>(size))
                        ? size + 1
                        : 2 * (size - 1)) {
            if (adopt_size(size)) {
                break;
            }
            too_small = size;
        }
        Index size = extents_of(spec_)[extent].value;
        // Past a few steps a long axis gets no shorter to speak of, and each step is dear.
        for (int step = 0; size - too_small > 1 && step < 5 && has_time(); ++step) {
            const Index middle = std::midpoint(too_small, size);
            (adopt_size(middle) ? size : too_small) = middle;
        }
        return size < before.value;
    }

    [[nodiscard]] bool has_given_values() const {
        return std::any_of(spec_.inputs.begin(), spec_.inputs.end(), [](const Input& input) {
            return std::any_of(
                input.tensors.begin(), input.tensors.end(),
                [](const TensorSpec& it) { return it.values && it.values.size() > 1; });
        });
    }

    /// Where a range of values is needed, writes out what was drawn, so that cutting the tensor
    /// homes in on the values at fault.
    bool pin_values() {
        const Call call = resolve(spec_, dtype_);
        if (work_of(call) > most_values_given) {
            return false;
        }
        Case given = with_given_data(spec_, call, draw_data(spec_, call, 0).frame);
        Case candidate = spec_;
        bool any = false;
        for (const Operand& operand : call.inputs) {
            TensorSpec& tensor = input_spec(candidate, operand);
            if (needed_.contains("values." + operand.name) &&
                tensor.source == TensorSpec::Source::uniform) {
                tensor = input_spec(given, operand);
                any = true;
            }
        }
        return any && adopt(candidate);
    }

    /// A pattern that a large tensor showed may not show in a small one.
    void diagnose(const Case& original) {
        if (symptom_.tensor.empty() || subject_.is_interrupted()) {
            return;
        }
        if (Result again = subject_.check(spec_, Care::diagnosed);
            again.checker_error || outcome_of(again) == Outcome::fails_alike) {
            result_ = std::move(again);
        }
        const Result first = subject_.check(original, Care::diagnosed);
        for (const TensorResult& was : first.tensors) {
            for (TensorResult& is : result_.tensors) {
                if (was.name == symptom_.tensor && is.name == was.name) {
                    for (const Finding& finding : was.diagnosis) {
                        if (std::any_of(
                                is.diagnosis.begin(), is.diagnosis.end(),
                                [&](const Finding& it) { return it.kind == finding.kind; })) {
                            continue;
                        }
                        is.diagnosis.push_back(
                            {finding.kind, fmt::format("before shrinking, where {}: {}",
                                                       shapes_in_words(original), finding.text)});
                    }
                }
            }
        }
    }

    const Subject& subject_;
    DType dtype_;
    Case spec_;
    Result result_;
    Symptom symptom_;
    double least_severity_;
    std::map<std::string, Outcome> needed_; ///< By feature: what happens without it.
    int checks_ = 0;
    Clock::time_point deadline_ = Clock::now() + most_time;
};

} // namespace

Shrunk shrink(const Case& spec, const Result& result, const Subject& subject) {
    return Shrinker(spec, result, subject).run();
}

Case plainer(const Case& spec, const Subject& subject) {
    const Result result = subject.check(spec, Care::unconfirmed);
    return symptom_of(result) ? Shrinker(spec, result, subject).plainer() : spec;
}

} // namespace gradcheck::exploring

namespace gradcheck {

Failure shrink(const Case& spec, const Result& failure, Device& device,
               const CheckOptions& options) {
    using namespace exploring;
    constexpr std::uint64_t seeds = 3;
    const Subject subject{device, options.oracle};
    const Symptom symptom = symptom_of(failure);
    if (!symptom || !failure.dtype) {
        throw Error("'" + spec.id + "' did not fail, so there is nothing to shrink");
    }
    Case own = completed(spec, *failure.dtype, options);
    own.id = fmt::format("shrunk/{}-{}-{}", failure.device, spec.id, name(*failure.dtype));
    // Data depends on the id, so the very numbers are the last resort.
    for (std::uint64_t seed = 0; seed <= seeds; ++seed) {
        own.seed = seed % seeds;
        if (seed == seeds) {
            const Call call = resolve(own, *failure.dtype);
            own = with_given_data(own, call, draw_data(spec, call, options.seed).frame);
        }
        const Result again = subject.check(own);
        if (const Symptom seen = symptom_of(again);
            seen.kind == symptom.kind && seen.tensor == symptom.tensor) {
            return exploring::shrink(own, again, subject).failure;
        }
    }
    Failure unchanged{own, failure};
    add_finding(
        unchanged.result,
        {"not_repeatable", "it did not fail in the same way when run again on the same data"});
    return unchanged;
}

} // namespace gradcheck
