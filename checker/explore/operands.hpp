#pragma once

#include "checker/explore/generator.hpp"
#include "checker/explore/rng.hpp"

namespace gradcheck::exploring {

/// Gives the case's tensors the data, layouts and gradients that the aim calls for. `declared` is
/// by port. Returns false if the aim does not apply to this call.
bool choose_operands(Case& spec, const Call& call, const std::map<std::string, Values>& declared,
                     const Attempt& attempt, Rng& rng);

/// The same for the upstream gradients of a device's own op, once `call` has its outputs.
void choose_upstream(Case& spec, const Call& call, const Attempt& attempt, Rng& rng);

/// A contiguous tensor of any shape, drawn from the range of the example's values.
TensorSpec drawn_like(const TensorSpec& example);

} // namespace gradcheck::exploring
