#pragma once

#include "reports/report.hpp"
#include "reports/sink.hpp"

#include <string>

namespace gradcheck::reports {

struct TerminalStyle {
    bool colour = false;
    /// Goes before "gradcheck" in rerun commands, so that they work where it is not on the PATH.
    std::string program_folder;
};

/// The tables, what went unchecked, the baseline's changes, each failure, and the verdict.
std::string terminal_report(const Report& report, const TerminalStyle& style = {});

/// The changes alone.
std::string terminal_comparison(const Comparison& comparison, const TerminalStyle& style = {});

/// One result. Its passing tensors get a line each only with `every_tensor`.
std::string result_text(const Result& result, bool every_tensor, const TerminalStyle& style = {});

void write_html(const Report& report, const Sink& sink);
void write_junit(const Report& report, const Sink& sink);

inline std::string html_report(const Report& report) { return text_of(write_html, report); }
inline std::string junit_report(const Report& report) { return text_of(write_junit, report); }
std::string markdown_report(const Report& report);

} // namespace gradcheck::reports
