#pragma once

#include "checker/oracle/precise/precise.hpp"

namespace gradcheck {

/// Inside a graph the shares of tied maxima cannot be seen, but every right gradient g has
/// <g, v> = <gy, J v> for some right Jacobian J. Fails a gradient that no J explains along one of
/// two directions v. `truths` and `results` are those of the first order.
void judge_graph_ties(const PreciseOracle& oracle, const Frame& got, std::span<const Truth> truths,
                      std::span<TensorResult> results);

} // namespace gradcheck
