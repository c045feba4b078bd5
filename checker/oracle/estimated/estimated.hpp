#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/run/execute.hpp"

namespace gradcheck {

/// The rounding that a plain function imitates with random noise after each of its operations. All
/// are zero for a run without noise.
struct Injection {
    std::uint64_t seed = 0;
    double storage = 0;     ///< The unit roundoff of every result.
    double accumulator = 0; ///< That of each step of a sum.
    double operands = 0;    ///< That of a matrix product's operands.
    double library = 0;     ///< The relative error of exp, log and the like.
    double underflow = 0;   ///< The absolute error of a result that is not zero.
};

/// Runs a plain function and its derivatives on fp64 data.
using PlainFunction =
    std::function<Execution(const Call& call, const Frame& data, const Injection& injection)>;

/// A plain function is the truth, within 8 deviations of what injected noise does to it.
std::unique_ptr<OracleInterface> estimated_oracle(PlainFunction plain);

} // namespace gradcheck
