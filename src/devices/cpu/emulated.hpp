#pragma once

#include "base/core/gpus.hpp"

#include <gradcheck/device.hpp>

namespace gradcheck {

/// As `cpu_device`, but the products, convolutions and attention run on the GPU's tensor cores.
std::shared_ptr<Device> emulated_device(const Gpu& gpu);

} // namespace gradcheck
