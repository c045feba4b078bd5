// What the Python package can ask of the library. None of it is public.

#include "base/array/tensor_cores.hpp"
#include "base/core/text.hpp"
#include "checker/run/memory_estimate.hpp"
#include "devices/isolation/isolation.hpp"
#include "devices/open.hpp"
#include "ops/common/op_names.hpp"
#include "python/callback_device.hpp"
#include "python/function_commands.hpp"
#include "python/large_checks.hpp"
#include "python/test_run.hpp"
#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/version.hpp"

#include <gradcheck/op.hpp>
#include <gradcheck/spec.hpp>

#include <malloc.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace gradcheck::python {
namespace {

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

/// Lends the result to the method `receive`.
Json multiply_on_tensor_cores(const Json& request, Callback callback) {
    const Gpu& gpu = gpu_named(request["gpu"].get<std::string>());
    const Tensor result =
        tensor_core_matmul(gpu, tensor_from(request["a"]), tensor_from(request["b"]),
                           request["c"].is_null() ? Tensor() : tensor_from(request["c"]));
    return ask(callback,
               {{"method", "receive"}, {"arguments", {{"result", json_of(Tensors{result})[0]}}}});
}

/// Of the GPU with this compute capability of CUDA's, or of any if that is null.
Json name_gpu_policy(const Json& request, Callback /*callback*/) {
    const Json& capability = request["capability"];
    return (capability.is_null() ? any_gpu : gpu_of_capability(capability[0], capability[1])).name;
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
                               .policy = policy_from(request["policy"]),
                               .spell_policies = policy_speller(request["policy"])};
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

/// Asked before Python copies a large input.
Json admit_input(const Json& request, Callback /*callback*/) {
    require_memory(bytes_of_an_element * request["elements"].get<double>(),
                   "the input " + request["name"].get<std::string>() + " alone");
    return true;
}

using Command = Json (*)(const Json& request, Callback callback);

/// malloc would keep most of what a large check has freed, for as long as the caller's process
/// lives.
template <Command command> Json giving_memory_back(const Json& request, Callback callback) {
    Json answer = command(request, callback);
    constexpr std::size_t kept_for_the_next = 64 << 20;
    malloc_trim(kept_for_the_next);
    return answer;
}

const std::map<std::string, Command> commands{
    {"check", giving_memory_back<check_function>},
    {"explore", giving_memory_back<explore_function>},
    {"spec", [](const Json& request, Callback) { return spec_of_function(request); }},

    {"admit", admit_input},
    {"op", describe_op},
    {"dtypes", name_dtypes},
    {"tensor_core_matmul", multiply_on_tensor_cores},
    {"gpu_policy", name_gpu_policy},
    {"list", list_cases},
    {"run", run_case},
    {"version", [](const Json&, Callback) { return Json(version); }},
    {"gather", [](const Json& request, Callback) { return gather_test_run(request); }},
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
