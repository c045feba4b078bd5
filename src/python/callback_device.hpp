#pragma once

#include <gradcheck/device.hpp>

#include <nlohmann/json.hpp>

#include <string>

// The Python package talks to the library in JSON text, through ctypes, so that one build serves
// every Python. Tensors cross by address. gradcheck/_native.py is the other side.

namespace gradcheck::python {

using Json = nlohmann::json;

/// The library owns `request`, which lasts until the callback returns. Python owns the reply, which
/// lasts until the next request; it is null on an exception that Python keeps and raises again.
using Callback = const char* (*)(const char* request);

/// Unwinds to Python, which holds the exception. Nothing on the way may take it for a result.
struct Abandoned {};

/// Throws Unsupported, Crash or Abandoned, as the reply says.
Json ask(Callback callback, const Json& request);

Value value_from(const Json& json);

/// Of null, a name, a file's path, a rule or a list of rules.
Policy policy_from(const Json& policy);

/// A copy, which the library owns, of the contiguous buffer of Python's that `json` describes.
Tensor tensor_from(const Json& json);

/// A device whose methods are in Python. `role` tells it from others behind the same callback.
class CallbackDevice final : public Device {
  public:
    CallbackDevice(Callback callback, std::string role);

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    [[nodiscard]] Support supports(const Call& call) override;
    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override;
    [[nodiscard]] std::vector<Shape> output_shapes(const Call& call) override;

    Json send(const char* method, Json arguments) const;

  private:
    Callback callback_; ///< Python owns it, and frees it when its command returns.
    std::string role_;
    DeviceInfo info_;
};

} // namespace gradcheck::python
