#pragma once

#include "checker/examine/trial.hpp"
#include "checker/verdict/conclude.hpp"

#include <gradcheck/check.hpp>

namespace gradcheck {

/// Runs one device on a case as often as the rules need, and adds to `dossier` its tensors and what
/// was found. Throws Crash and OracleFault.
void examine(Device& device, Trials& trials, const CheckOptions& options, Dossier& dossier);

/// The same for the case's `recorded` tensors.
void examine_recorded(Trials& trials, const CheckOptions& options, Dossier& dossier);

} // namespace gradcheck
