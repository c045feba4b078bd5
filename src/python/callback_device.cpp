#include "python/callback_device.hpp"

#include "base/core/call_fields.hpp"
#include "base/core/frame_lists.hpp"
#include "base/core/text.hpp"
#include "ops/common/op_names.hpp"
#include "python/callback_recording.hpp"

#include <gradcheck/case.hpp>
#include <gradcheck/op.hpp>
#include <gradcheck/spec.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace gradcheck::python {
namespace {

/// One overload for each type of field in a Call.
struct ToJson {
    template <class T>
        requires std::is_integral_v<T> || std::is_same_v<T, std::string>
    static Json of(const T& plain) {
        return plain;
    }

    static Json of(double number) {
        // JSON has no number for the others.
        return std::isfinite(number) ? Json(number) : Json{{"float", std::to_string(number)}};
    }

    static Json of(std::monostate /*null*/) { return {}; }
    static Json of(DType dtype) { return name(dtype); }
    static Json of(Mode mode) { return name(mode); }
    static Json of(Overflow overflow) { return name(overflow); }

    static Json of(Operand::Role role) {
        return std::array{"data", "attribute", "auxiliary"}.at(static_cast<std::size_t>(role));
    }

    static Json of(Memory::Kind kind) {
        return std::array{"contiguous", "permuted", "strided", "broadcast", "shifted"}.at(
            static_cast<std::size_t>(kind));
    }

    static Json of(Draw::Law law) {
        return std::array{"uniform", "bernoulli"}.at(static_cast<std::size_t>(law));
    }

    static Json of(const std::shared_ptr<const Op>& definition) {
        return definition ? Json(definition->info().name) : Json();
    }

    static Json of(const Value& value) {
        return std::visit([](const auto& held) -> Json { return of(held); }, value.variant());
    }

    static Json of(const Attrs& attrs) {
        Json object = Json::object();
        for (const auto& [key, value] : attrs) {
            object[key] = of(value);
        }
        return object;
    }

    template <class T> static Json of(const std::optional<T>& maybe) {
        return maybe ? of(*maybe) : Json();
    }

    template <class T> static Json of(const std::vector<T>& items) {
        Json list = Json::array();
        for (const T& item : items) {
            list.push_back(of(item));
        }
        return list;
    }

    template <call_fields::Listed T> static Json of(const T& record) {
        Json object = Json::object();
        call_fields::for_each_field(
            record, [&](const char* key, const auto& field) { object[key] = of(field); });
        return object;
    }
};

class CallbackKernel final : public Kernel {
  public:
    CallbackKernel(const CallbackDevice& device, const Call& call)
        : device_(device), number_(device.send("prepare", {{"call", json_of(call)}})) {}

    ~CallbackKernel() override {
        try {
            device_.send("release", {{"kernel", number_}});
        } catch (...) { // NOLINT(bugprone-empty-catch): Python holds the exception.
        }
    }

    void run(int pass, Frame& frame) override {
        const Json left_out =
            device_.send("run", {{"kernel", number_}, {"order", pass}, {"lists", json_of(frame)}});
        for (const Json& position : left_out) {
            frame.outputs.at(position) = {};
        }
    }

  private:
    const CallbackDevice& device_; ///< Borrowed: a device outlives its kernels.
    Index number_; ///< Names the kernel that Python owns, and keeps until "release".
};

} // namespace

Json json_of(const Call& call) {
    Json record = ToJson::of(call);
    Json& defaults = record["defaults"] = Json::array();
    for (const auto& [key, value] : call.attrs) {
        if (call.definition && is_default(call, key)) {
            defaults.push_back(key);
        }
    }
    return record;
}

Json json_of(const Tensors& tensors) {
    Json buffers = Json::array();
    for (const Tensor& tensor : tensors) {
        buffers.push_back(
            tensor ? Json::array({reinterpret_cast<std::uintptr_t>(tensor.data()),
                                  name(tensor.dtype()), tensor.shape(), tensor.strides()})
                   : Json());
    }
    return buffers;
}

Json json_of(const Frame& frame) {
    Json lists = Json::array();
    for (const FrameList& list : frame_lists) {
        lists.push_back(json_of(frame.*list.tensors));
    }
    return lists;
}

Json ask(Callback callback, const Json& request) {
    const char* text =
        callback(request.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
    if (text == nullptr) {
        throw Abandoned{};
    }
    Json reply = Json::parse(text);
    if (reply.contains("unsupported")) {
        throw Unsupported(reply["unsupported"].get<std::string>());
    }
    if (reply.contains("crash")) {
        throw Crash(reply["crash"], reply["output"]);
    }
    return std::move(reply["value"]);
}

Value value_from(const Json& json) {
    if (json.is_array()) {
        Value::List list;
        for (const Json& item : json) {
            list.push_back(value_from(item));
        }
        return list;
    }
    if (json.is_object()) {
        return std::stod(json.at("float").get<std::string>());
    }
    if (json.is_string()) {
        return json.get<std::string>();
    }
    if (json.is_boolean()) {
        return json.get<bool>();
    }
    if (json.is_number_integer()) {
        return json.get<Index>();
    }
    return json.is_null() ? Value() : Value(json.get<double>());
}

Policy policy_from(const Json& policy) {
    if (policy.is_null()) {
        return {};
    }
    // A list of rules alone is read whole, so that a message gives the place of a fault in it.
    const auto is_rule = [](const Json& it) { return it.is_object() && !it.contains("rules"); };
    if (policy.is_array() && !std::all_of(policy.begin(), policy.end(), is_rule)) {
        std::vector<Policy> parts;
        std::transform(policy.begin(), policy.end(), std::back_inserter(parts), policy_from);
        return combined(parts);
    }
    return policy.is_string() ? load_policy(policy) : parse_policy(policy.dump(), "policy");
}

std::function<std::string(std::span<const std::string>)> policy_speller(const Json& policy) {
    std::vector<std::string> given;
    for (const Json& item : policy.is_object() ? Json::array({policy}) : policy) {
        given.push_back(item.is_string() ? item.dump() : "...");
    }
    return [given](std::span<const std::string> names) {
        std::vector<std::string> items = given;
        for (const std::string& name : names) {
            items.push_back(Json(name).dump());
        }
        return "policy=" + (items.size() == 1 ? items[0] : "[" + join(items) + "]");
    };
}

std::vector<Mode> modes_from(const Json& words) {
    std::vector<Mode> modes;
    for (const Mode mode : {Mode::rev, Mode::fwd, Mode::vmap, Mode::fwd_over_rev, Mode::gradient}) {
        if (std::ranges::count(words, Json(name(mode))) > 0) {
            modes.push_back(mode);
        }
    }
    return modes;
}

Tensor tensor_from(const Json& json) {
    const Tensor tensor(parse_dtype(json.at(1).get<std::string>()).value(),
                        json.at(2).get<Shape>());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* source = reinterpret_cast<const std::byte*>(json.at(0).get<std::uintptr_t>());
    std::copy_n(source, tensor.size() * byte_size(tensor.dtype()), tensor.data());
    return tensor;
}

CallbackDevice::CallbackDevice(Callback callback) : callback_(callback) {
    const Json info = send("info", Json::object());
    info_ = {.name = info["name"],
             .description = info["description"],
             .ops = info["ops"],
             .policy = policy_from(info["policy"]),
             .modes = modes_from(info["modes"]),
             .differentiates_backward = true};
    vet_policy_ops(info_.policy, info_.ops);
}

Json CallbackDevice::send(const char* method, Json arguments) const {
    return ask(callback_, {{"method", method}, {"arguments", std::move(arguments)}});
}

Support CallbackDevice::supports(const Call& call) {
    const Json support = send("supports", {{"call", json_of(call)}});
    return {.order = support["order"],
            .reason = support["reason"],
            .strides = support["strides"],
            .mixed = support.value("mixed", false)};
}

std::unique_ptr<Kernel> CallbackDevice::prepare(const Call& call) {
    return std::make_unique<CallbackKernel>(*this, call);
}

std::vector<Shape> CallbackDevice::output_shapes(const Call& call) {
    return send("output_shapes", {{"call", json_of(call)}});
}

bool CallbackDevice::has_reference(const Call& call) {
    return send("has_reference", {{"call", json_of(call)}});
}

std::unique_ptr<Recording> CallbackDevice::record(const Call& call, const Frame& data) {
    return callback_recording(*this, call, data);
}

} // namespace gradcheck::python
