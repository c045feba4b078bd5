#pragma once

#include "checker/data/inputs.hpp"
#include "checker/run/execute.hpp"

#include <gradcheck/result.hpp>

#include <functional>
#include <span>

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
using PlainFunction = std::function<Execution(const Frame& data, const Injection& injection)>;

/// Judges `got` against a plain function, within 8 deviations of what injected noise does to it:
/// one result for each of `slots(call)`. `precisions` is by order.
std::vector<TensorResult> judge_by_estimate(const PlainFunction& plain, const Call& call,
                                            const Data& data, const Frame& got,
                                            std::span<const Precision> precisions,
                                            std::uint64_t seed);

} // namespace gradcheck
