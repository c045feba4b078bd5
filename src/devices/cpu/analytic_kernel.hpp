#pragma once

#include "base/array/arithmetic.hpp"

#include <gradcheck/device.hpp>

// An op's analytic kernels, as a device's.

namespace gradcheck {

using Arithmetics = std::array<Arithmetic, 3>; ///< By pass.

Support analytic_support(const Call& call);
std::unique_ptr<Kernel> analytic_kernel(const Call& call, const Arithmetics& arithmetics);

} // namespace gradcheck
