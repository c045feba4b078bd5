// What the Python package can ask of the library. None of it is public.

#include "base/core/text.hpp"
#include "checker/checking.hpp"
#include "checker/explore/subject.hpp"
#include "devices/isolation/isolation.hpp"
#include "devices/open.hpp"
#include "ops/common/op_names.hpp"
#include "python/callback_device.hpp"
#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/version.hpp"
#include "spec/write.hpp"

#include <gradcheck/op.hpp>
#include <gradcheck/report.hpp>
#include <gradcheck/spec.hpp>

#include <algorithm>
#include <map>
#include <mutex>

namespace gradcheck::python {
namespace {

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

Memory memory_from(const Json& json) {
    if (json.is_array()) {
        return {Memory::Kind::permuted, json.get<Shape>()};
    }
    return {json == "strided"     ? Memory::Kind::strided
            : json == "broadcast" ? Memory::Kind::broadcast
                                  : Memory::Kind::contiguous};
}

/// `returned` has the dtypes of what the function gives, in order.
void add_output_dtypes(const Json& returned, Case& spec) {
    const Call call = resolve(spec, spec.dtypes.front());
    const std::size_t count =
        call.definition ? std::min(call.outputs.size(), returned.size()) : returned.size();
    for (std::size_t i = 0; i < count; ++i) {
        const auto dtype = parse_dtype(returned[i].get<std::string>());
        if (dtype && is_floating(*dtype) && dtype != call.dtype) {
            spec.output_dtypes[call.definition ? call.outputs[i].name
                               : count == 1    ? "y"
                                               : "y[" + std::to_string(i) + "]"] = *dtype;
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
              .tolerance = policy_from(request["policy"])};
    for (const Json& input : request["inputs"]) {
        Input& added = spec.inputs.emplace_back(Input{input["name"], {}, input["is_list"]});
        for (const Json& tensor : input["tensors"]) {
            const Json& buffer = tensor["buffer"];
            TensorSpec& given = added.tensors.emplace_back(TensorSpec{
                .shape = buffer.at(2).get<Shape>(), .memory = memory_from(tensor["memory"])});
            const DType dtype = parse_dtype(buffer.at(1).get<std::string>()).value();
            if (dtype != spec.dtypes.front()) {
                given.dtype = dtype;
            }
            if (!drawn || !is_floating(dtype)) {
                given.source = TensorSpec::Source::given;
                given.values = tensor_from(buffer);
            }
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
    return spec;
}

/// As a report names it. A plain function gives every true value, as the catalogue does.
CheckOptions options_of(const Json& request) {
    const bool has_truth = request["reference"] || find_op(request["op"].get<std::string>());
    return {.oracle = has_truth ? Oracle::precise : Oracle::fd};
}

Json json_of(Result result, const Case& spec, const CheckOptions& options) {
    result.spec = spec::case_summary(spec);
    return {{"ok", !fails_run(result, true)}, {"failed", reports::needs_attention(result, false)},
            {"device", result.device},        {"status", name(result.status)},
            {"text", to_text(result)},        {"report", to_json({&result, 1}, options)}};
}

Json check_function(const Json& request, Callback callback) {
    CallbackDevice device(callback);
    const Case spec = case_from(request, false);
    const Case other = case_from(request, true);
    const bool catalogued = find_op(spec.op) != nullptr;
    bool drawn = false;
    const Method method{
        .further = catalogued ? &other : nullptr,
        .on_further_failure = [&drawn] { drawn = true; },
        .left_out =
            [&device] {
                return device.send("left_out", Json::object()).get<std::vector<std::string>>();
            }};
    const Result result =
        check_by(method, spec, spec.dtypes.front(), std::array<Device*, 1>{&device}, {})[0];
    Json reply = json_of(result, drawn ? other : spec, options_of(request));
    reply["drawn"] = drawn;
    return reply;
}

Json explore_function(const Json& request, Callback callback) {
    CallbackDevice device(callback);
    const Case example = case_from(request, false);
    const Exploration found =
        exploring::explore(exploring::source_like(example), {.device = device},
                           {.checking = {.seed = example.seed},
                            .dtypes = example.dtypes,
                            .count = request["count"],
                            .seconds = request["seconds"]});
    const CheckOptions options = options_of(request);
    Json failures = Json::array();
    std::vector<Result> all = found.others;
    for (const Failure& failure : found.failures) {
        failures.push_back(json_of(failure.result, failure.spec, options));
        failures.back()["spec"] = spec_text(failure.spec);
        all.push_back(failure.result);
    }
    return {{"cases", found.cases}, {"failures", failures}, {"report", to_json(all, options)}};
}

Json describe_op(const Json& request, Callback /*callback*/) {
    const std::string name = request["op"];
    if (const auto op = find_op(name)) {
        Json ports = Json::array();
        for (const Port& port : op->info().inputs) {
            ports.push_back({port.name, port.list});
        }
        return {{"ports", ports}};
    }
    return {{"ports", nullptr}, {"suggestion", suggestion(name, op_names())}};
}

Json name_dtypes(const Json& request, Callback /*callback*/) {
    Json names = Json::array();
    for (const Json& word : request["words"]) {
        names.push_back(name(dtype_from(word)));
    }
    return names;
}

/// Spec files on one device, kept from test to test.
struct Suite {
    std::shared_ptr<Device> isolated; ///< Null for a device in this process.
    std::vector<Case> cases;
    std::vector<std::string> own_ops;
};

const Suite& suite_for(const Json& request, Callback callback) {
    static std::mutex mutex;
    static auto& devices = *new std::map<Json, std::shared_ptr<Device>>;
    static auto& suites = *new std::map<Json, Suite>;
    const std::lock_guard lock(mutex);
    const Json& key = request["suite"];
    if (!suites.contains(key)) {
        std::shared_ptr<Device>& device = devices[key["device"]];
        if (!device && key["device"].is_string()) {
            device = open_device(key["device"], {.python = key["python"]});
        }
        const auto ops = device ? device->info().ops : CallbackDevice(callback).info().ops;
        const auto cases = load_specs(key["paths"].get<std::vector<std::string>>(), ops);
        if (cases.empty()) {
            throw Error("nothing to check: the specs have no case");
        }
        suites[key] = {device, cases, own_ops_of(cases, ops)};
    }
    return suites[key];
}

Json list_cases(const Json& request, Callback callback) {
    Json ids = Json::array();
    for (const Case& spec : suite_for(request, callback).cases) {
        ids.push_back(spec.id);
    }
    return ids;
}

Json run_case(const Json& request, Callback callback) {
    const Suite& suite = suite_for(request, callback);
    const Case& spec = suite.cases.at(request["position"]);
    const CheckOptions options{.oracle = request["oracle"] == "fd" ? Oracle::fd : Oracle::precise,
                               .order = request["order"],
                               .seed = request["seed"],
                               .policy = policy_from(request["policy"])};
    vet_policy_ops(options.policy, suite.own_ops);
    if (spec.expect_error) {
        return Json::array({json_of(check_refusal(spec), spec, options)});
    }
    const std::shared_ptr<Device> device =
        suite.isolated ? suite.isolated : std::make_shared<CallbackDevice>(callback);
    Json results = Json::array();
    for (const Json& word : request["dtypes"]) {
        const DType dtype = dtype_from(word);
        if (std::count(spec.dtypes.begin(), spec.dtypes.end(), dtype) > 0) {
            results.push_back(json_of(check(spec, dtype, *device, options), spec, options));
            if (!spec.recorded.empty()) {
                results.push_back(json_of(check_recorded(spec, options), spec, options));
            }
        }
    }
    return results;
}

using Command = Json (*)(const Json& request, Callback callback);

const std::map<std::string, Command> commands{
    {"check", check_function},
    {"explore", explore_function},

    {"op", describe_op},
    {"dtypes", name_dtypes},
    {"list", list_cases},
    {"run", run_case},
    {"version", [](const Json&, Callback) { return Json(version); }},
    {"spec", [](const Json& request,
                Callback) { return Json(spec_text(case_from(request, request["drawn"]))); }},
    {"html",
     [](const Json& request, Callback) {
         return Json(reports::html_report(
             reports::parse_report(request["report"].get<std::string>(), "report")));
     }},
    {"serve",
     [](const Json&, Callback callback) {
         return Json(serve_device([=] { return std::make_shared<CallbackDevice>(callback); }));
     }},
};

} // namespace
} // namespace gradcheck::python

/// Carries out the request, and gives the answer or the error to `callback`.
extern "C" void gradcheck_python_call(const char* text, gradcheck::python::Callback callback) {
    using namespace gradcheck::python;
    Json answer;
    try {
        const Json request = Json::parse(text);
        answer = {{"answer", commands.at(request["command"])(request, callback)}};
    } catch (const Abandoned&) {
        return;
    } catch (const std::exception& error) {
        answer = {{"error", error.what()}};
    }
    callback(answer.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}
