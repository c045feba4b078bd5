#pragma once

#include "checker/oracle/shadow/ensemble.hpp"
#include "checker/verdict/acceptable.hpp"

namespace gradcheck::shadowing {

/// What the budgets of one pass are taken from.
struct Basis {
    std::shared_ptr<Ensemble> ensemble;
    std::vector<Slot> slots; ///< All of the call's.
    DType working = DType::fp64;
    int order = 0;
    Latitude latitude;
    Tier limit = Tier::eager; ///< The loosest that the policy accepts.
    int shadows = 0;
    int sides = 0;
    bool nan_in_data = false;
    Tensors inputs;
    /// The tensor has failed at every tier, and may have a formula that is right but loses digits.
    bool is_last_resort = false;
};

/// Of the pass, which the recording must have.
Expectation expectation_from(const Basis& basis);

} // namespace gradcheck::shadowing
