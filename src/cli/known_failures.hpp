#pragma once

#include "reports/report.hpp"

#include <gradcheck/case.hpp>

#include <vector>

namespace gradcheck::cli {

/// Prints a note for each device that the selected cases' known failures name and the run lacks,
/// and for each dtype that they name and their case lacks. A misspelt one would go unseen.
void note_idle_known_failures(const std::vector<Case>& cases, const reports::Run& run);

} // namespace gradcheck::cli
