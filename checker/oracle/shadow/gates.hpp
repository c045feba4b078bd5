#pragma once

#include "checker/oracle/shadow/ancestry.hpp"

namespace gradcheck::shadowing {

/// By input: if it is the gate of a recurrence, the longest chain of its decays. Otherwise 0. A
/// decay is an exponential of the gate, with no sum between them, that multiplies a state.
std::vector<Index> decay_chains(const Trace& trace, std::span<const Ancestry> ancestry);

} // namespace gradcheck::shadowing
