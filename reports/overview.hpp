#pragma once

#include "reports/report.hpp"

#include <map>
#include <string>
#include <vector>

/// The summaries that the terminal and Markdown reports share.
namespace gradcheck::reports {

/// One device's results by op and dtype.
struct DeviceTable {
    std::string device;
    std::vector<std::optional<DType>> dtypes; ///< The columns. None is for expected errors.
    std::map<std::string, std::map<std::optional<DType>, Tally>> ops;
};

std::vector<DeviceTable> device_tables(const Report& report);

/// "14 pass 37%" with the most budget used, or the worst status: "2/14 fail".
std::string cell_text(const Tally& tally, std::optional<DType> dtype);

/// What was neither passed nor failed, a line for each cause, at most `most` and one to count the
/// rest: "unsupported on onednn in 12 results (grad2.x, jvp.y): no second derivative".
std::vector<std::string> unchecked_lines(const Report& report, std::size_t most);

/// "2 newly failing, 1 more accurate", or "no change".
std::string change_counts(const Comparison& comparison);

} // namespace gradcheck::reports
