#pragma once

#include "reports/report.hpp"
#include "reports/sink.hpp"

#include <string>
#include <string_view>

namespace gradcheck::reports {

/// One result a line, so that two reports can be compared with diff.
void write_json(const Report& report, const Sink& sink);

inline std::string json_report(const Report& report) { return text_of(write_json, report); }

/// The data of the HTML page: the same records, packed, and safe inside a <script> element. The
/// first line is what the page needs to open; each further line is one result's details.
void write_page_data(const Report& report, const Sink& sink);

/// Throws Error, naming `file` and the cause, for anything but a report that this version reads.
Report parse_report(std::string_view text, const std::string& file);
Report load_report(const std::string& file);

} // namespace gradcheck::reports
