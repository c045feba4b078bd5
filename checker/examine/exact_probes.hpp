#pragma once

#include "base/array/lineage.hpp"
#include "checker/verdict/evidence.hpp"

#include <gradcheck/device.hpp>
#include <gradcheck/result.hpp>

#include <span>

namespace gradcheck {

/// Whether the partial sums that a device may store are exact on data of +1 and -1: 8 sqrt(n) u
/// <= 1.
bool stays_exact_on_signs(const Lineage& lineage, DType dtype);

/// Runs a multilinear op on dense data of +1 and -1, one stage at a time. Every partial sum is then
/// exact, so a result must equal the rounded exact one: one term dropped in 100,000 shows, even in
/// bf16. `results` say which tensors it applies to, and `data` gives the inputs that are not
/// floating.
Record run_exact_probes(Device& device, const Call& call, const Frame& data, std::uint64_t stream,
                        std::span<const TensorResult> results);

} // namespace gradcheck
