#include "checker/explore/subject.hpp"

#include "checker/examine/modes.hpp"
#include "checker/run/execute.hpp"
#include "checker/run/own_ops.hpp"
#include "checker/verdict/evidence.hpp"

#include <algorithm>

namespace gradcheck::exploring {

Result Subject::check(const Case& spec, Care care) const {
    const CheckOptions options{.oracle = oracle, .diagnose = care == Care::diagnosed};
    return check_by({.confirms = care != Care::unconfirmed}, spec, spec.dtypes[0],
                    std::array{&device}, options)[0];
}

std::optional<Call> Subject::call_taken(const Case& spec) const {
    Call call = resolve(spec, spec.dtypes[0]);
    try {
        call = call.definition ? call : with_outputs_from(device, spec, call);
        return support_for(device, call).order >= 0 ? std::optional(call) : std::nullopt;
    } catch (const Unsupported&) {
        return std::nullopt;
    } catch (const Crash&) {
        return call;
    }
}

Case completed(Case spec, DType dtype, const CheckOptions& options) {
    spec.dtypes = {dtype};
    spec.order = order_for(spec, options);
    spec.known_failures.clear();
    spec.recorded.clear();
    std::vector<PolicyRule>& rules = spec.tolerance.rules;
    spec.tolerance.name = rules.empty() ? options.policy.name : spec.tolerance.name;
    rules.insert(rules.end(), options.policy.rules.begin(), options.policy.rules.end());
    return spec;
}

Symptom symptom_of(const Result& result) {
    using enum Symptom::Kind;
    if (result.checker_error || result.status == Status::crash) {
        return {result.checker_error ? checker_error : crash};
    }
    for (const TensorResult& tensor : result.tensors) {
        if (tensor.status == Status::fail) {
            const bool by_element = failed_by(tensor, Rule::element) && !tensor.worst.empty();
            return {failed_by(tensor, Rule::strides)      ? strides
                    : failed_by(tensor, Rule::non_finite) ? non_finite
                                                          : wrong,
                    tensor.name, tensor.order, by_element ? tensor.worst[0].budget_used : 0};
        }
    }
    return {};
}

bool is_from_shrinking(const Finding& finding) {
    return finding.kind.starts_with("only_") || finding.kind == "smallest_case" ||
           finding.kind == "not_repeatable";
}

void add_finding(Result& result, const Finding& finding) {
    for (TensorResult& tensor : result.tensors) {
        if (tensor.status == Status::fail) {
            tensor.diagnosis.push_back(finding);
            return;
        }
    }
    result.message += "; " + finding.text;
}

} // namespace gradcheck::exploring
