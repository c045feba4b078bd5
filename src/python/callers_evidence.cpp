#include "python/callers_evidence.hpp"

#include "checker/checking.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck::python {
namespace {

using Kind = Evidence::Kind;

bool is_write(const Evidence& it) { return it.finding && it.finding->kind == "input_modified"; }

/// `names` is the list that `mutates=` lacks.
Record advice_on_writes(const Dossier& dossier, const std::string& names) {
    const auto write = std::ranges::find_if(dossier.evidence, is_write);
    if (write == dossier.evidence.end()) {
        return {};
    }
    Dossier numbers = dossier;
    std::erase_if(numbers.evidence, is_write);
    const Status status = conclude(numbers).status;
    const std::string text = fmt::format("{}; if that write is by design, say mutates={}",
                                         status == Status::pass   ? "the numbers were right"
                                         : status == Status::fail ? "the numbers were wrong too"
                                                                  : "the numbers got no verdict",
                                         names);
    return {{.tensor = write->tensor, .finding = Finding{"undeclared_write", text}}};
}

/// The faults of a check under a `Condition` of _conditions.py, which Python has switched on.
Record faults_under(const Json& condition, CallbackDevice& device, Case spec) {
    spec.order = condition["order"];
    spec.modes = {Mode::rev};
    if (!condition["upstream"].is_null()) {
        spec.grad_outputs = {
            {"y", {.source = TensorSpec::Source::constant, .first = condition["upstream"]}}};
    }
    const std::string words = condition["words"];
    const Result result = check_by({}, spec, spec.dtypes.front(), std::array<Device*, 1>{&device},
                                   {.diagnose = false})[0];
    Record found;
    for (const TensorResult& tensor : result.tensors) {
        if (tensor.order == spec.order && tensor.status == Status::fail) {
            found.push_back({.kind = Kind::fault,
                             .tensor = tensor.name,
                             .message = fmt::format("only {}: {}", words, tensor.message),
                             .rule = condition["is_layout"] ? Rule::strides : Rule::repeat,
                             .draw = Evidence::further,
                             .ranking = Ranking{tensor.failed, tensor.worst, tensor.histogram,
                                                tensor.heat_maps},
                             .finding = Finding{condition["kind"], condition["finding"]}});
        }
    }
    return found;
}

/// Python names only the conditions under which the function gave other bits.
Record unasked_runs(CallbackDevice& device, const Case& spec) {
    for (const Json& condition : device.send("suspect_conditions", Json::object())) {
        device.send("impose", {{"kind", condition["kind"]}});
        Record found = faults_under(condition, device, spec);
        device.send("impose", {{"kind", nullptr}});
        if (!found.empty()) {
            return found;
        }
    }
    return {};
}

/// `findings` is of FunctionServer.findings in _function.py.
Record seen_in_python(const Json& findings, const Dossier& dossier) {
    Record found;
    for (const Json& what : findings["left_out"]) {
        found.push_back({Kind::omission, "", what});
    }
    for (const auto& [tensor, text] : findings["remarks"].items()) {
        found.push_back({Kind::remark, tensor, text});
    }
    for (const auto& [tensor, finding] : findings["diagnoses"].items()) {
        found.push_back({.tensor = tensor, .finding = Finding{finding[0], finding[1]}});
    }
    // A doubt holds only for its own draw.
    for (const Evidence& it : dossier.evidence) {
        if (it.kind == Kind::agreement && findings["doubts"].contains(it.tensor)) {
            found.push_back({.kind = Kind::doubt,
                             .tensor = it.tensor,
                             .message = findings["doubts"][it.tensor],
                             .draw = it.draw});
        }
    }
    return found;
}

} // namespace

Record callers_evidence(CallbackDevice& device, const Case& spec, const Dossier& dossier) {
    Record found = fails_run(conclude(dossier), false) ? Record() : unasked_runs(device, spec);
    const Json findings = device.send("findings", Json::object());
    append(found, advice_on_writes(dossier, findings["written"]));
    append(found, seen_in_python(findings, dossier));
    return found;
}

} // namespace gradcheck::python
