#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// Roughly the most memory that checking the call takes, in bytes.
double memory_estimate(const Call& call);

} // namespace gradcheck
