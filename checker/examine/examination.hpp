#pragma once

#include "checker/examine/trial.hpp"
#include "checker/verdict/conclude.hpp"

#include <gradcheck/check.hpp>

namespace gradcheck {

/// What the device is held to.
Standard standard_of(Device& device, Trials& trials, const Call& call, const CheckOptions& options);

/// Runs one device on a case as often as the rules need, and adds to `dossier` its tensors and what
/// was found. `wanted` is the trials' call, or that in another mode or to a lower order. Throws
/// Crash and OracleFault.
void examine(Device& device, Trials& trials, const Call& wanted, const CheckOptions& options,
             Dossier& dossier);

/// The same for the case's `recorded` tensors.
void examine_recorded(Trials& trials, const CheckOptions& options, Dossier& dossier);

} // namespace gradcheck
