#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/verdict/conclude.hpp"

#include <gradcheck/check.hpp>

namespace gradcheck {

/// The highest derivative that is checked. No option narrows a third order to the second.
inline int order_for(const Case& spec, const CheckOptions& options) {
    return options.order >= 2 ? spec.order : std::min(spec.order, options.order);
}

/// Examines the device in each of the case's modes but `rev`, and at a third order, and adds their
/// tensors to `dossier`. `reverse` is the case's call with its outputs. Throws Crash and
/// OracleFault.
void examine_other_modes(Device& device, const Case& spec, const Call& reverse,
                         const std::function<MakeOracle(const Call&)>& oracle_for,
                         const CheckOptions& options, Dossier& dossier);

} // namespace gradcheck
