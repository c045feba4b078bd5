#pragma once

#include <gradcheck/op.hpp>

namespace gradcheck {

/// For kernels: each element's share of the gradient of the maximum along the last axis. Tied
/// maxima share it equally, or each from 0 to 1. A NaN counts as the maximum. Where
/// `sources`, which repeats over the elements, is negative, an element is padding and has no share.
Array shares_of_maximum(const Array& x, std::span<const Index> sources = {});

/// For kernels: `mean`, the sum of shares times directions along the last axis. However the ties
/// share, it lies between the least and the largest of their directions.
Array among_tied(const Array& mean, const Array& shares, const Array& directions);

/// For definitions: the first of the largest of these elements of the first input, or a NaN.
Real define_maximum(const std::vector<Index>& positions, Terms& terms);

/// Adds the tied maxima among these elements of the first input, if there are several. They
/// share the upstream gradient of element `output`.
void add_ties(const std::vector<Index>& positions, const Tensor& x, Index output,
              std::vector<std::vector<Place>>& ties);

} // namespace gradcheck
