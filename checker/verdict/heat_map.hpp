#pragma once

#include <gradcheck/result.hpp>

namespace gradcheck {

/// Where the failing elements lie: on the last two axes, and on the first two if those differ.
std::vector<HeatMap> heat_maps(const Shape& shape, const std::vector<bool>& failing);

} // namespace gradcheck
