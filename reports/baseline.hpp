#pragma once

#include "reports/report.hpp"

#include <string>

namespace gradcheck::reports {

/// Throws Error unless the report, from `file`, is complete and free of the checker's own errors.
void require_comparable(const Report& report, const std::string& file);

/// Throws Error unless the report can also be the baseline of a run of `shard`, or of a whole run.
void require_baseline(const Report& report, const std::string& file, std::optional<Shard> shard);

/// Whether what the newer report's own filters and shard leave out counts as no longer checked.
enum class LeftOut : std::uint8_t { is_lost, is_excused };

Comparison compare(const Report& baseline, const std::string& baseline_file, const Report& current,
                   LeftOut left_out);

/// Whether `current` checks all that the baseline does, and no worse, so that it can replace it.
bool covers(const Report& current, const Report& baseline);

/// Puts the changes in their order: by kind, case, device and dtype.
void sort_changes(Comparison& comparison);

} // namespace gradcheck::reports
