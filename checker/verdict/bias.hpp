#pragma once

#include "checker/oracle/precise/truth.hpp"

namespace gradcheck {

/// The relative error that the elements have in common, if it is more than rounding explains: the
/// slope of the errors on the true values, both in units of each element's deviation.
std::optional<double> significant_bias(const Tensor& got, const Truth& truth,
                                       const Precision& precision);

} // namespace gradcheck
