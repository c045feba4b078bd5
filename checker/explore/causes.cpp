#include "checker/explore/causes.hpp"

#include "base/core/text.hpp"
#include "checker/explore/dimensions.hpp"
#include "checker/explore/simpler.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::exploring {
namespace {

/// After this many, a failure counts toward any cause with its symptom.
constexpr int most_shrinks = 24;

double work_of(const Case& spec) { return work_of(resolve(spec, spec.dtypes[0])); }

bool includes(const std::set<std::string>& all, const std::set<std::string>& some) {
    return std::includes(all.begin(), all.end(), some.begin(), some.end());
}

bool is_about_layout(const std::set<std::string>& needs) {
    return std::any_of(needs.begin(), needs.end(),
                       [](const std::string& it) { return it.starts_with("memory."); });
}

/// Which input has the unusual values says little: a product overflows by either factor.
std::set<std::string> in_general(const std::set<std::string>& features) {
    std::set<std::string> general;
    for (const std::string& feature : features) {
        general.insert(feature.starts_with("values.") ? "values" : feature);
    }
    return general;
}

/// "grad.x" for "grad.x[1]".
std::string without_position(const std::string& tensor) {
    return tensor.substr(0, tensor.find('['));
}

void add_failing_tensors(const Result& result, std::set<std::string>& names) {
    names.insert(without_position(symptom_of(result).tensor));
    for (const TensorResult& tensor : result.tensors) {
        if (tensor.status == Status::fail) {
            names.insert(without_position(tensor.name));
        }
    }
}

} // namespace

bool Causes::explains(const Cause& cause, const Symptom& symptom,
                      const std::set<std::string>& features) {
    using enum Symptom::Kind;
    const std::set<std::string>& needs = cause.shrunk.needs;
    if (!cause.tensors.contains(without_position(symptom.tensor))) {
        return false;
    }
    // Misread strides give garbage of any kind, and the check strides every tensor by itself.
    if (symptom.kind == strides || cause.kind == strides) {
        return symptom.kind == cause.kind || is_about_layout(needs) || is_about_layout(features);
    }
    // What is wrong on ordinary values may be infinite on large ones.
    const bool alike = symptom.kind == cause.kind || is_about_layout(needs) ||
                       (cause.kind == wrong && symptom.kind == non_finite && needs.empty() &&
                        work_of(cause.shrunk.failure.spec) < 64);
    return alike && includes(in_general(features), in_general(needs));
}

/// On shapes that the device has not seen, the case passes alone and fails after the other.
std::optional<Failure> Causes::stale_state(const Case& earlier, const Case& spec) const {
    const std::vector<Extent> extents = extents_of(spec);
    const Index unusual = 41 + (2 * stale_probes_);
    for (std::size_t i = 0; i < extents.size() && !extents[i].is_attribute; ++i) {
        const auto alone = with_dimension(spec, i, unusual);
        auto first = with_dimension(earlier, i, unusual + 1);
        const auto second = with_dimension(spec, i, unusual + 1);
        if (!alone || !first || !second) {
            continue;
        }
        if (subject_.check(*alone).status != Status::pass ||
            subject_.check(*first).status != Status::pass) {
            break;
        }
        Result result = subject_.check(*second);
        if (!symptom_of(result)) {
            break;
        }
        first->id = spec.id + "-before";
        add_finding(result,
                    {"stale_state",
                     "fails after a call with the same shapes and other attributes; on shapes "
                     "that are new to the device it passes"});
        return Failure{*second, result, first};
    }
    return std::nullopt;
}

void Causes::try_other_dtypes(Cause& cause) const {
    Failure& failure = cause.shrunk.failure;
    const Symptom symptom = symptom_of(failure.result);
    std::vector<std::string> failing;
    std::vector<std::string> passing;
    for (const DType dtype : dtypes_) {
        Case other = failure.spec;
        other.dtypes = {dtype};
        if (dtype == failure.spec.dtypes[0] || subject_.is_interrupted() ||
            !subject_.takes(other)) {
            continue;
        }
        const Result result = subject_.check(other);
        if (const Symptom seen = symptom_of(result); seen && seen.tensor == symptom.tensor) {
            failing.emplace_back(name(dtype));
            cause.dtypes.insert(dtype);
        } else if (result.status == Status::pass) {
            passing.emplace_back(name(dtype));
        }
    }
    if (!failing.empty() || !passing.empty()) {
        add_finding(
            failure.result,
            {"dtypes", fmt::format("the same case {}{}{}",
                                   failing.empty() ? "" : "fails in " + join(failing) + " too",
                                   failing.empty() || passing.empty() ? "" : ", and ",
                                   passing.empty() ? "" : "passes in " + join(passing))});
    }
}

void Causes::add(const Case& spec, const Result& result, const Case* earlier) {
    const Symptom symptom = symptom_of(result);
    const std::set<std::string> features = features_of(spec);
    for (Cause& known : causes_) {
        Failure& failure = known.shrunk.failure;
        const bool in_reach =
            known.dtypes.contains(spec.dtypes[0]) && 4 * work_of(spec) >= work_of(failure.spec);
        if (failure.after ? earlier != nullptr
                          : explains(known, symptom,
                                     shrinks_ < most_shrinks ? features : known.shrunk.needs) &&
                                (in_reach || shrinks_ >= most_shrinks)) {
            ++failure.cases;
            return;
        }
    }
    if (earlier != nullptr) {
        ++stale_probes_;
        if (auto failure = stale_state(*earlier, spec)) {
            causes_.push_back({{std::move(*failure)}});
            return;
        }
    }
    ++shrinks_;
    Cause found{.shrunk = shrink(spec, result, subject_), .dtypes = {spec.dtypes[0]}};
    const Symptom small = symptom_of(found.shrunk.failure.result);
    found.kind = small.kind;
    add_failing_tensors(result, found.tensors);
    add_failing_tensors(found.shrunk.failure.result, found.tensors);
    for (Cause& known : causes_) {
        Failure& failure = known.shrunk.failure;
        const bool is_wider =
            !failure.after && explains(found, symptom_of(failure.result), known.shrunk.needs);
        if (!is_wider && !explains(known, small, found.shrunk.needs)) {
            continue;
        }
        if (is_wider && std::pair(found.shrunk.needs.size(), work_of(found.shrunk.failure.spec)) <
                            std::pair(known.shrunk.needs.size(), work_of(failure.spec))) {
            found.shrunk.failure.cases = failure.cases;
            known.shrunk = std::move(found.shrunk);
            known.kind = found.kind;
            try_other_dtypes(known);
        }
        ++failure.cases;
        known.tensors.merge(found.tensors);
        known.dtypes.merge(found.dtypes);
        return;
    }
    try_other_dtypes(causes_.emplace_back(std::move(found)));
}

std::vector<Failure> Causes::failures() && {
    std::vector<Failure> all;
    for (Cause& cause : causes_) {
        all.push_back(std::move(cause.shrunk.failure));
    }
    return all;
}

} // namespace gradcheck::exploring
