#include "python/function_commands.hpp"

#include "checker/checking.hpp"
#include "checker/explore/subject.hpp"
#include "checker/run/memory_estimate.hpp"
#include "checker/run/own_ops.hpp"
#include "ops/common/op_names.hpp"
#include "python/callers_evidence.hpp"
#include "python/large_checks.hpp"
#include "reports/report.hpp"
#include "spec/write.hpp"

#include <gradcheck/op.hpp>
#include <gradcheck/report.hpp>
#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace gradcheck::python {
namespace {

class FunctionDevice final : public CallbackDevice, public ExtraOutputs {
  public:
    using CallbackDevice::CallbackDevice;

    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        has_run_ = true;
        return CallbackDevice::prepare(call);
    }

    [[nodiscard]] bool has_run() const { return has_run_; }

    [[nodiscard]] std::vector<Operand> extra_outputs() override {
        std::vector<Operand> outputs;
        for (const Json& output : send("extra_outputs", Json::object())) {
            outputs.push_back({.name = output["name"],
                               .port = output["name"],
                               .dtype = parse_dtype(output["dtype"].get<std::string>()).value(),
                               .shape = output["shape"]});
        }
        return outputs;
    }

  private:
    bool has_run_ = false;
};

Memory memory_from(const Json& json) {
    if (json.is_array()) {
        return {Memory::Kind::permuted, json.get<Shape>()};
    }
    return {json == "strided"     ? Memory::Kind::strided
            : json == "broadcast" ? Memory::Kind::broadcast
                                  : Memory::Kind::contiguous};
}

/// Of a `Record` of _records.py. With `drawn`, a floating one has only its shape and layout.
TensorSpec tensor_spec_from(const Json& record, DType working, bool drawn) {
    const Json& buffer = record["buffer"];
    TensorSpec tensor{.shape = buffer.at(2).get<Shape>(), .memory = memory_from(record["memory"])};
    const DType dtype = parse_dtype(buffer.at(1).get<std::string>()).value();
    if (dtype != working) {
        tensor.dtype = dtype;
    }
    if (!drawn || !is_floating(dtype)) {
        tensor.source = TensorSpec::Source::given;
        tensor.values = tensor_from(buffer);
    }
    return tensor;
}

std::string output_name(const Call& call, std::size_t position, std::size_t count) {
    return call.definition ? call.outputs[position].name
           : count == 1    ? "y"
                           : fmt::format("y[{}]", position);
}

/// `returned` has the dtypes of what the function gives, in order.
void add_output_dtypes(const Json& returned, Case& spec) {
    const Call call = resolve(spec, spec.dtypes.front());
    const std::size_t count =
        call.definition ? std::min(call.outputs.size(), returned.size()) : returned.size();
    for (std::size_t i = 0; i < count; ++i) {
        const auto dtype = parse_dtype(returned[i].get<std::string>());
        if (dtype && is_floating(*dtype) && dtype != call.dtype) {
            spec.output_dtypes[output_name(call, i, count)] = *dtype;
        }
    }
}

/// `records` has one, or null, for each output in order.
void add_upstream(const Json& records, Case& spec) {
    const Call call = resolve(spec, spec.dtypes.front());
    if (call.definition && records.size() > call.outputs.size()) {
        throw Error(fmt::format("grad_outputs has {} tensors, but {} returns only {}",
                                records.size(), call.op, call.outputs.size()));
    }
    for (std::size_t i = 0; i < records.size() && call.order > 0; ++i) {
        if (records[i].is_null()) {
            continue;
        }
        const std::string name = output_name(call, i, records.size());
        TensorSpec& tensor = spec.grad_outputs[name];
        tensor = tensor_spec_from(records[i], call.dtype, false);
        tensor.dtype.reset(); // It is rounded to its output's.
        if (call.definition && tensor.shape != call.outputs[i].shape) {
            throw Error(fmt::format("grad_outputs has shape {} for {}, which has shape {}",
                                    to_string(tensor.shape), name,
                                    to_string(call.outputs[i].shape)));
        }
    }
}

/// The case of a call to `gradcheck.check`; with `drawn`, on other data of the same shapes.
Case case_from(const Json& request, bool drawn) {
    Case spec{.id = request["id"].get<std::string>() + (drawn ? "_drawn" : ""),
              .op = request["op"],
              .dtypes = {dtype_from(request["dtype"])},
              .order = request["order"],
              .seed = request["seed"],
              .tolerance = policy_from(request["policy"]),
              .modes = modes_from(request["modes"])};
    for (const Json& input : request["inputs"]) {
        Input& added = spec.inputs.emplace_back(Input{input["name"], {}, input["is_list"]});
        for (const Json& tensor : input["tensors"]) {
            added.tensors.push_back(tensor_spec_from(tensor, spec.dtypes.front(), drawn));
        }
    }
    for (const auto& [key, value] : request["attrs"].items()) {
        spec.attrs[key] = value_from(value);
    }
    if (!request["wrt"].is_null()) {
        spec.wrt = request["wrt"].get<std::vector<std::string>>();
    }
    vet_policy_ops(spec.tolerance, {&spec.op, 1});
    add_output_dtypes(request["output_dtypes"], spec);
    if (!drawn) {
        add_upstream(request["grad_outputs"], spec);
    }
    return spec;
}

/// As a report names it. A plain function gives every true value, as the catalogue does.
CheckOptions options_of(const Json& request) {
    const bool has_truth = request["reference"] || find_op(request["op"].get<std::string>());
    return {.oracle = has_truth ? Oracle::precise : Oracle::fd};
}

} // namespace

DType dtype_from(const std::string& word) {
    const auto dtype = parse_dtype(word);
    if (!dtype || !is_floating(*dtype)) {
        throw Error("unknown dtype '" + word + "' (use fp64, fp32, fp16 or bf16)");
    }
    if (is_fp8(*dtype)) {
        throw Error(
            word + " is only ever a tensor's dtype; the working dtype is fp64, fp32, fp16 or bf16");
    }
    return *dtype;
}

Json json_of(Result result, const Case& spec, const CheckOptions& options) {
    result.spec = spec::case_summary(spec);
    return {{"ok", !fails_run(result, true)}, {"failed", reports::needs_attention(result, false)},
            {"device", result.device},        {"status", name(result.status)},
            {"text", to_text(result)},        {"report", to_json({&result, 1}, options)}};
}

Json check_function(const Json& request, Callback callback) {
    FunctionDevice device(callback);
    const Case spec = case_from(request, false);
    const Case other = case_from(request, true);
    const bool catalogued = find_op(spec.op) != nullptr;
    const Call call = resolve(spec, spec.dtypes.front());
    require_memory(memory_estimate(catalogued ? call : with_outputs_from(device, spec, call)),
                   "this check");
    bool drawn = false;
    const Method method{
        .further = catalogued ? &other : nullptr,
        .on_further_failure = [&drawn] { drawn = true; },
        .more_evidence =
            [&](const Dossier& dossier) { return callers_evidence(device, spec, dossier); },
        .variants = std::bind_front(other_configurations, std::ref(device))};
    Result result = check_by(method, spec, spec.dtypes.front(), std::array<Device*, 1>{&device},
                             {.spell_policies = policy_speller(request["policy"])})[0];
    // The case's own id seeds its data, which no name may change.
    result.case_id = request["name"];
    result.description = request["description"];
    Json reply = json_of(result, drawn ? other : spec, options_of(request));
    result.case_id = request["title"];
    reply["text"] = to_text(result);
    reply["drawn"] = drawn;
    return reply;
}

Json explore_function(const Json& request, Callback callback) {
    FunctionDevice device(callback);
    const Case example = case_from(request, false);
    // Shrinking a late failure may take half as long again.
    const std::chrono::duration<double> seconds(request["seconds"].get<double>());
    const auto deadline = std::chrono::steady_clock::now() + (1.5 * seconds);
    const exploring::Subject subject{.device = device, .interrupted = [&] {
                                         return seconds.count() > 0 && device.has_run() &&
                                                std::chrono::steady_clock::now() > deadline;
                                     }};
    Exploration found = exploring::explore(
        exploring::source_like(example, request["held_sizes"]), subject,
        {.checking = {.seed = example.seed, .spell_policies = policy_speller(request["policy"])},
         .dtypes = example.dtypes,
         .count = request["count"],
         .seconds = request["seconds"]});
    // The caller's upstream gradients fit no other case.
    if (!example.grad_outputs.empty()) {
        const Result result = subject.check(example, exploring::Subject::Care::diagnosed);
        exploring::symptom_of(result) ? found.failures.push_back({example, result})
                                      : found.others.push_back(result);
        ++found.cases;
    }
    const CheckOptions options = options_of(request);
    const auto named = [&](Result result) {
        if (!request["name"].is_null()) {
            const std::string& id = result.case_id;
            result.case_id =
                request["name"].get<std::string>() + "/" + id.substr(id.rfind('/') + 1);
        }
        return result;
    };
    Json failures = Json::array();
    std::vector<Result> all;
    std::ranges::transform(found.others, std::back_inserter(all), named);
    for (const Failure& failure : found.failures) {
        all.push_back(named(failure.result));
        failures.push_back(json_of(all.back(), failure.spec, options));
        failures.back()["spec"] = spec_text(failure.spec);
    }
    return {{"cases", found.cases}, {"failures", failures}, {"report", to_json(all, options)}};
}

Json spec_of_function(const Json& request) {
    return spec_text(case_from(request, request["drawn"]));
}

} // namespace gradcheck::python
