#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// The dtypes of the call's floating data, as in "x bf16, weight fp32 -> y bf16".
std::string signature_of(const Call& call);

} // namespace gradcheck
