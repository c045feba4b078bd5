#pragma once

#include <gradcheck/device.hpp>

namespace gradcheck::mutating {

/// Right kernels for the ops that `keeper` has references for: their true values, rounded once. It
/// keeps the same references, and must not outlive `keeper`.
std::shared_ptr<Device> truth_device(Device& keeper);

} // namespace gradcheck::mutating
