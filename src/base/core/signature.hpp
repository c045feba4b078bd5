#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// The dtypes of the call's floating data, as in "x bf16, weight fp32 -> y bf16".
std::string signature_of(const Call& call);

/// Whether the op, or any node of the graph, has an fp8 input.
bool reads_fp8(const Call& call);

/// Why a device that says nothing of mixed dtypes is not given this call.
std::string undeclared_mix(const std::string& device, const Call& call);

} // namespace gradcheck
