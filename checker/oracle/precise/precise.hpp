#pragma once

#include "checker/oracle/oracle.hpp"

namespace gradcheck {

/// The op's analytic kernels on tracked numbers. With `confirms`, they are held to its definition.
std::unique_ptr<OracleInterface> precise_oracle(const Call& call, bool confirms = true);

/// A result that is right for these draws, in fp64, confirmed. Throws OracleFault.
Frame precise_results(const Case& spec, const Call& call, const Data& data,
                      std::vector<Drawn> draws);

} // namespace gradcheck
