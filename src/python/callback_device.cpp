#include "python/callback_device.hpp"

#include "base/core/frame_lists.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/case.hpp>
#include <gradcheck/spec.hpp>

#include <cmath>
#include <cstring>

namespace gradcheck::python {
namespace {

Json json_of(const Value& value) {
    if (value.is<Value::List>()) {
        Json list = Json::array();
        for (const Value& item : value.list()) {
            list.push_back(json_of(item));
        }
        return list;
    }
    if (value.is<double>()) {
        // JSON has no number for these.
        return std::isfinite(value.number()) ? Json(value.number())
                                             : Json{{"float", std::to_string(value.number())}};
    }
    if (value.is<std::string>()) {
        return value.word();
    }
    if (value.is<bool>()) {
        return value.flag();
    }
    return value.is_null() ? Json() : Json(value.integer());
}

Json json_of(const std::vector<Operand>& operands) {
    Json list = Json::array();
    for (const Operand& operand : operands) {
        list.push_back({{"name", operand.name},
                        {"port", operand.port},
                        {"in_list", operand.in_list},
                        {"dtype", name(operand.dtype)},
                        {"shape", operand.shape},
                        {"is_data", operand.role == Operand::Role::data},
                        {"differentiated", operand.differentiated},
                        {"drawn", operand.draw.has_value()}});
    }
    return list;
}

Json json_of(const Call& call) {
    Json attrs = Json::object();
    Json defaults = Json::array();
    for (const auto& [key, value] : call.attrs) {
        attrs[key] = json_of(value);
        if (call.definition && is_default(call, key)) {
            defaults.push_back(key);
        }
    }
    return {{"op", call.op},
            {"dtype", name(call.dtype)},
            {"order", call.order},
            {"attrs", attrs},
            {"defaults", defaults},
            {"inputs", json_of(call.inputs)},
            {"outputs", json_of(call.outputs)},
            {"operand_bits", call.operand_bits}};
}

Json json_of(const Tensor& tensor) {
    return tensor ? Json::array({reinterpret_cast<std::uintptr_t>(tensor.data()),
                                 name(tensor.dtype()), tensor.shape(), tensor.strides()})
                  : Json();
}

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
        Json lists = Json::array();
        for (const FrameList& list : frame_lists) {
            Json& tensors = lists.emplace_back(Json::array());
            for (const Tensor& tensor : frame.*list.tensors) {
                tensors.push_back(json_of(tensor));
            }
        }
        const Json left_out = device_.send(
            "run", {{"kernel", number_}, {"order", pass}, {"lists", std::move(lists)}});
        for (const Json& position : left_out) {
            frame.outputs.at(position) = {};
        }
    }

  private:
    const CallbackDevice& device_;
    Index number_;
};

} // namespace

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
    return policy.is_string() ? load_policy(policy) : parse_policy(policy.dump(), "policy");
}

Tensor tensor_from(const Json& json) {
    const Tensor tensor(parse_dtype(json.at(1).get<std::string>()).value(),
                        json.at(2).get<Shape>());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* source = reinterpret_cast<const std::byte*>(json.at(0).get<std::uintptr_t>());
    std::copy_n(source, tensor.size() * byte_size(tensor.dtype()), tensor.data());
    return tensor;
}

CallbackDevice::CallbackDevice(Callback callback, std::string role)
    : callback_(callback), role_(std::move(role)) {
    const Json info = send("info", Json::object());
    info_ = {.name = info["name"],
             .description = info["description"],
             .ops = info["ops"],
             .policy = policy_from(info["policy"])};
    vet_policy_ops(info_.policy, info_.ops);
}

Json CallbackDevice::send(const char* method, Json arguments) const {
    return ask(callback_,
               {{"role", role_}, {"method", method}, {"arguments", std::move(arguments)}});
}

Support CallbackDevice::supports(const Call& call) {
    const Json support = send("supports", {{"call", json_of(call)}});
    return {.order = support["order"], .reason = support["reason"], .strides = support["strides"]};
}

std::unique_ptr<Kernel> CallbackDevice::prepare(const Call& call) {
    return std::make_unique<CallbackKernel>(*this, call);
}

std::vector<Shape> CallbackDevice::output_shapes(const Call& call) {
    return send("output_shapes", {{"call", json_of(call)}});
}

} // namespace gradcheck::python
