#pragma once

#include <gradcheck/result.hpp>

namespace gradcheck {

/// Sets the result's status and message from its tensors: the worst status of those that are not
/// unsupported.
void summarise(Result& result);

} // namespace gradcheck
