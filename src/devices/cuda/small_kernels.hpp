#pragma once

#include "devices/gpu/gpu.hpp"

namespace gradcheck::cuda {

/// Queues the kernel on the default stream.
void launch_small_kernel(const gpu::Launch& launch, int dtype);

} // namespace gradcheck::cuda
