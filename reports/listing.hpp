#pragma once

#include "reports/report.hpp"

namespace gradcheck::reports {

/// For each result, how many it stands for on a page: 0 if it is not listed. A large report lists
/// every failure and every change for the worse. Of the rest it lists, for each op, device, dtype
/// and status, those that used most of their budget, and the first of them stands for the others.
std::vector<Index> listing_of(const Report& report);

} // namespace gradcheck::reports
