#pragma once

#include <gradcheck/call.hpp>

namespace gradcheck {

/// What a correct device might draw for an output that has a law, in the output's dtype.
Tensor sample_draw(const Operand& output, std::uint64_t stream);

} // namespace gradcheck
