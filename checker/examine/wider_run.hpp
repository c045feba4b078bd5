#pragma once

#include "checker/examine/reruns.hpp"

#include <gradcheck/check.hpp>

namespace gradcheck {

/// A 16-bit kernel that needs more than the strict tier may hide a wrong formula in its rounding.
/// So it runs in fp32 too. What fails there, by an error that it has in 16 bits as well, is a
/// fault, and is diagnosed there.
Record run_wider(const Sitting& sitting, std::span<const TensorResult> verdicts,
                 const std::function<Standard(const Call&)>& standard_for,
                 const CheckOptions& options);

} // namespace gradcheck
