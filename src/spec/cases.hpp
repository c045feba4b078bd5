#pragma once

#include "spec/tensors.hpp"

#include <gradcheck/case.hpp>

#include <span>

namespace gradcheck::spec {

/// Turns the expanded cases of one file into Cases that their ops' rules accept. What is wrong is
/// recorded in the document.
class CaseReader {
  public:
    explicit CaseReader(std::span<const std::string> device_ops) : device_ops_(device_ops) {}

    /// Leaves the id and the file to the caller.
    Case read(const std::string& name, const Field& keys);

  private:
    bool read_call(const Field& keys, Case& spec);
    void read_inputs(const Field& inputs, Case& spec);
    void read_slots(const Field& keys, const Call& call, Case& spec);
    std::optional<Call> apply_rules(const std::string& name, const Field& keys, const Case& spec);

    std::span<const std::string> device_ops_;
    TensorReader tensors_;
    Words refusals_; ///< Each is reported for the first case of a sweep that has it.
    const void* refused_entry_ = nullptr;
};

} // namespace gradcheck::spec
