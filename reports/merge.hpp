#pragma once

#include "reports/report.hpp"

#include <string>
#include <vector>

namespace gradcheck::reports {

struct ReportFile {
    std::string file;
    Report report;
};

/// Joins shards into the report of the unsharded run, and reports of different runs into one.
/// Throws Error that names each missing, repeated or mismatched shard, or a result that two runs
/// both have.
Report merge(std::vector<ReportFile> parts);

} // namespace gradcheck::reports
