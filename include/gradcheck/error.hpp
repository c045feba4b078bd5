#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace gradcheck {

/// The run cannot be made: bad usage, a bad file, a device that will not load. Exit status 2.
class Error : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

/// The three reasons for which an op's rules refuse a case.
enum class Refusal : std::uint8_t { type, value, shape };

std::string_view name(Refusal refusal);

/// An op's rules refuse a case.
class RuleError : public Error {
  public:
    RuleError(Refusal refusal, std::string key, const std::string& message)
        : Error(message), refusal_(refusal), key_(std::move(key)) {}

    [[nodiscard]] Refusal refusal() const { return refusal_; }
    /// The place in the case, such as "attrs.axis" or "inputs.x".
    [[nodiscard]] const std::string& key() const { return key_; }

  private:
    Refusal refusal_;
    std::string key_;
};

/// Thrown by a kernel that learns only while running that it cannot do a pass. That order and the
/// higher ones are `unsupported`.
class Unsupported : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

/// Thrown by a kernel that died, hung or reported an error. That one result is a `crash`.
class Crash : public std::runtime_error {
  public:
    explicit Crash(const std::string& message, std::string output = {})
        : std::runtime_error(message), output_(std::move(output)) {}

    /// The tail of what the kernel printed, or its traceback.
    [[nodiscard]] const std::string& output() const { return output_; }

  private:
    std::string output_;
};

} // namespace gradcheck
