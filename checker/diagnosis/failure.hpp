#pragma once

#include "checker/diagnosis/experiments.hpp"

namespace gradcheck::diagnosis {

/// One failing tensor, element by element.
struct Failure {
    Slot slot;
    const TensorResult& verdict;
    std::vector<double> got;
    std::vector<double> want;
    std::vector<double> budget; ///< The most that |got - want| may be.
    std::vector<Index> failing; ///< Positions, in order.

    /// So far outside the budget that a pass on other data is not luck.
    [[nodiscard]] bool gross() const {
        return !verdict.worst.empty() && verdict.worst[0].budget_used > 4;
    }
};

/// Each test gives a finding only if it can show evidence for it.
using Clue = std::optional<Finding>;
using Test = Clue(const Failure& failure, Experiments& tries);

// From the values alone: values.cpp and places.cpp.
Test all_zeros, common_factor, row_by_row, truncation, rearranged, confined, not_zero, input_range,
    one_input_value;

// The results are right for another call, which the oracle shows: mix_ups.cpp.
Test operand_ignored, attribute_misread, operand_rearranged, terms_dropped, overwritten;

// The device passes under other conditions: conditions.cpp.
Test unrepeatable, only_with_strides, only_for_subset, special_values, magnitudes, wrong_forward;

// The errors are those of a lower precision: precision.cpp.
Test lower_precision;

// A GPU's arithmetic explains them, and a policy would allow it: gpu_policies.cpp.
Test undeclared_tf32, undeclared_tensor_cores, undeclared_fast_math;

// A tensor was taken in another dtype, or with another's scale: dtypes.cpp.
Test narrowed_result, narrowed_input, wrong_scale, narrower_working_dtype;

// Finite differences misunderstand a function that may be right: traps.cpp.
Test symmetric_input, straight_through, fp32_inside_fp64;

/// The verdict on the same data in a wider dtype, where a wrong formula stays wrong and coarse
/// rounding goes away. None if the device cannot run that.
std::optional<Status> in_wider_dtype(const Failure& failure, Experiments& tries, DType wider);

/// Whether an fp32 kernel's error is shown to be its formula's.
bool is_no_rounding(const Failure& failure, Experiments& tries);

/// "x", "the upstream gradient" or "the direction for x".
std::string spoken_name(const Source& source);

} // namespace gradcheck::diagnosis
