#pragma once

#include "checker/run/execute.hpp"

#include <functional>

namespace gradcheck {

using ReportViolation = std::function<void(Violation)>;

/// One kernel of the device, with the checks that `checked_kernel` describes. `support` is the
/// device's answer about `call`.
std::unique_ptr<Kernel> guarded_kernel(Device& device, const Call& call, const Support& support,
                                       bool strided_results, ReportViolation report);

} // namespace gradcheck
