#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/result.hpp>

#include <functional>

namespace gradcheck::exploring {

/// What becomes of a failure when its case is changed.
enum class Outcome : std::uint8_t { passes, fails_alike, other };

/// Which sizes a small failing case depends on, from runs with one dimension changed.
std::vector<Finding> size_findings(const Case& spec,
                                   const std::function<Outcome(const Case&)>& try_case);

} // namespace gradcheck::exploring
