#pragma once

#include "checker/oracle/oracle.hpp"

namespace gradcheck {

/// Finite differences of the device's own lower pass are the truth about its derivatives.
std::unique_ptr<OracleInterface> differences_oracle();

} // namespace gradcheck
