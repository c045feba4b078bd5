#pragma once

#include "cli/commands.hpp"
#include "reports/report.hpp"

#include <gradcheck/check.hpp>

#include <string>
#include <vector>

// What flags mean. Each function throws Error that names the flag at fault.

namespace gradcheck::cli {

/// The dtypes that `--dtype` names, each once, in their usual order.
std::vector<DType> parse_dtypes(const std::vector<std::string>& names);

CheckOptions check_options(const RunOptions& options);

/// All but what only the devices and the specs can tell.
reports::Run describe_run(const RunOptions& options, const CheckOptions& checking);

} // namespace gradcheck::cli
