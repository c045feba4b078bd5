#pragma once

#include <gradcheck/result.hpp>

#include <optional>

namespace gradcheck::reports {

/// How many times `after`'s error is `before`'s, for two passes of one tensor; or none, if a
/// reordered sum or the luck of rounding could explain the growth. docs/ci.md gives the rule and
/// the measurements behind it.
std::optional<double> material_growth(const TensorResult& before, const TensorResult& after);

} // namespace gradcheck::reports
