#pragma once

#include "base/core/recording.hpp"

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
std::vector<Mode> modes_from(const Json& words);

/// For CheckOptions: spells the `policy=` argument with more names in it.
std::function<std::string(std::span<const std::string>)> policy_speller(const Json& policy);

/// A copy, which the library owns, of the contiguous buffer of Python's that `json` describes.
Tensor tensor_from(const Json& json);

/// Its fields, and as `defaults` the attributes that have their default values. All are copies,
/// which Python may keep.
Json json_of(const Call& call);

/// `Buffer`s of _calls.py, whose elements are lent until the request has its reply.
Json json_of(const Tensors& tensors);

/// A `Frame` of _calls.py, lent likewise.
Json json_of(const Frame& frame);

/// A device whose methods are in Python.
class CallbackDevice : public Device, public References {
  public:
    explicit CallbackDevice(Callback callback);

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    [[nodiscard]] Support supports(const Call& call) override;
    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override;
    [[nodiscard]] std::vector<Shape> output_shapes(const Call& call) override;
    [[nodiscard]] bool has_reference(const Call& call) override;
    [[nodiscard]] std::unique_ptr<Recording> record(const Call& call, const Frame& data) override;

    Json send(const char* method, Json arguments) const;

  private:
    Callback callback_; ///< Python owns it, and frees it when its command returns.
    DeviceInfo info_;
};

} // namespace gradcheck::python
