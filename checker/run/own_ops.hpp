#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/device.hpp>

namespace gradcheck {

/// An op that only the device knows has the outputs that the device says. Throws Unsupported.
Call with_outputs_from(Device& device, const Case& spec, Call call);

} // namespace gradcheck
