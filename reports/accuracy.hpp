#pragma once

#include <gradcheck/result.hpp>

#include <optional>

// Whether the error of a passing tensor changed materially. docs/ci.md gives the rule and the
// measurements behind it.

namespace gradcheck::reports {

/// How many times larger the error became; or none, if a reordered sum or the luck of rounding
/// could explain it.
std::optional<double> material_growth(const TensorResult& before, const TensorResult& after,
                                      DType dtype);

/// How many times smaller the error became; or none, if luck could explain it.
std::optional<double> material_decline(const TensorResult& before, const TensorResult& after,
                                       DType dtype);

} // namespace gradcheck::reports
