#pragma once

#include "base/core/recording.hpp"
#include "checker/oracle/oracle.hpp"

namespace gradcheck {

/// As TensorResult::oracle has it.
inline constexpr std::string_view shadow_oracle_name = "shadow";

/// The first Question::effort at which its budgets take in the sides of choices.
inline constexpr int thorough_effort = 2;

/// A plain function in fp64 is the truth, and its runs as right kernels might have rounded it are
/// the distribution of right answers. `references` must outlive it.
std::unique_ptr<OracleInterface> shadow_oracle(References& references);

} // namespace gradcheck
