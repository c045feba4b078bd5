#pragma once

#include <gradcheck/result.hpp>

#include <optional>
#include <string>

namespace gradcheck::reports {

/// How a change of the case's data left a tensor, which passes in both results, with little or
/// nothing to show a fault on; or none, if it did not. docs/ci.md gives the rule.
std::optional<std::string> blunting(const Result& old_result, const TensorResult& before,
                                    const Result& new_result, const TensorResult& after);

} // namespace gradcheck::reports
