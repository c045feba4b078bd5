#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/device.hpp>

namespace gradcheck {

/// A device whose own op has more outputs than `y`, with their own names and no upstream gradient.
class ExtraOutputs {
  public:
    virtual ~ExtraOutputs() = default;

    /// Of the call whose `output_shapes` were last asked for.
    [[nodiscard]] virtual std::vector<Operand> extra_outputs() = 0;
};

/// An op that only the device knows has the outputs that the device says. Throws Unsupported.
Call with_outputs_from(Device& device, const Case& spec, Call call);

} // namespace gradcheck
