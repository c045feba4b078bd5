#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/oracle/precise/evaluation.hpp"

// The precise oracle's values come from the analytic kernels. Here they are held to the op's
// definition at 50 digits, in the same run and at a bounded cost. A disagreement throws
// OracleFault.

namespace gradcheck {

struct Confirmation {
    struct Sample {
        std::string tensor;
        Index position;
        DoubleDouble defined;
    };

    bool whole = false;          ///< Every element of the case itself was confirmed.
    std::vector<Sample> samples; ///< Otherwise, what a few of them must be.
};

/// The problem's tensors of one order.
using TensorsOf = std::function<std::vector<Acceptable>(int order)>;

/// Confirms every element of a small case up to `order`, or else of a shrunken copy. Then
/// tensors(0) is called beside that serial work, for a caller that keeps what it finds.
Confirmation confirm_kernels(const Case& spec, const Evaluation::Problem& problem,
                             const Standard& standard, int order, const TensorsOf& tensors);

/// Holds one of that problem's tensors to the samples.
void confirm_samples(const Confirmation& confirmation, const Evaluation::Problem& problem,
                     const Acceptable& tensor);

/// Confirms one element. Returns false if that would take more than a few seconds.
bool confirm_element(const Evaluation::Problem& problem, const Acceptable& tensor, Index position);

/// What the definition gives at the first of these positions, and in as much time again at 64
/// others, evenly spread. Nothing for the rest.
std::vector<std::optional<double>> define_some(const Evaluation::Problem& problem, const Slot& slot,
                                               std::span<const Index> positions);

/// Of the inputs, upstream gradients and directions.
bool all_finite(const Frame& frame);

} // namespace gradcheck
