#pragma once

#include "python/callback_device.hpp"

namespace gradcheck::python {

/// Has Python record the device's reference. gradcheck/_reference/ is the other side. The device
/// must outlive the recording.
std::unique_ptr<Recording> callback_recording(const CallbackDevice& device, const Call& call,
                                              const Frame& data);

} // namespace gradcheck::python
