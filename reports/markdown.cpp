#include "base/core/text.hpp"
#include "reports/formats.hpp"
#include "reports/overview.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

namespace gradcheck::reports {
namespace {

/// GitHub refuses a comment of more than 65,536 characters, so each section has its share.
constexpr std::size_t failures_size = 25000;
constexpr std::size_t changes_size = 10000;
constexpr std::size_t gaps_size = 5000;
constexpr std::size_t tables_size = 20000;

std::string with_entities(std::string_view text, std::string_view special) {
    std::string escaped;
    for (const char letter : text) {
        escaped += special.find(letter) == std::string_view::npos
                       ? std::string(1, letter)
                       : fmt::format("&#{};", static_cast<int>(letter));
    }
    return escaped;
}

// Users' text is always set as code, where forges also leave links and @mentions alone. Backticks
// read best in the source; HTML serves for text that could end them or be taken for a tag.

std::string code(std::string_view text) {
    const std::string shown = printable(text);
    return !shown.empty() && shown.find_first_of("`|<") == std::string::npos
               ? "`" + shown + "`"
               : "<code>" + with_entities(shown, "`|<>&\\*_[]~$@:.!") + "</code>";
}

std::string code_block(const std::string& lines) {
    return lines.find_first_of("`<") == std::string::npos
               ? "```text\n" + lines + "```\n"
               : "<pre>\n" + with_entities(lines, "`<>&") + "</pre>\n";
}

/// As many of the items as fit in `size`, and then how many did not.
std::string up_to(std::size_t size, const std::vector<std::string>& items) {
    std::string text;
    std::size_t shown = 0;
    for (; shown < items.size() && text.size() + items[shown].size() <= size; ++shown) {
        text += items[shown];
    }
    return shown == items.size() ? text
                                 : fmt::format("{}\nThe HTML and JSON reports list {} more.\n",
                                               text, items.size() - shown);
}

std::string_view mark(Status status) {
    if (status == Status::pass) {
        return "✅";
    }
    return is_unchecked(status) || status == Status::xfail ? "⚠️" : "❌";
}

std::string table_text(const DeviceTable& table, std::size_t size) {
    std::string head = "| " + code(table.device) + " |";
    std::string rule = "| --- |";
    for (const auto dtype : table.dtypes) {
        head += fmt::format(" {} |", dtype ? name(*dtype) : "expected errors");
        rule += " --- |";
    }
    std::vector<std::string> rows;
    for (const auto& [op, cells] : table.ops) {
        std::string& row = rows.emplace_back("| " + code(op) + " |");
        for (const auto dtype : table.dtypes) {
            const auto cell = cells.find(dtype);
            row += cell == cells.end()
                       ? " |"
                       : fmt::format(" {} {} |", mark(cell->second.worst()),
                                     with_entities(cell_text(cell->second, dtype), "<"));
        }
        row += '\n';
    }
    return fmt::format("{}\n{}\n{}\n", head, rule, up_to(size, rows));
}

std::string baseline_section(const Comparison& comparison) {
    std::vector<std::string> items;
    for (const Change& change : comparison.changes) {
        items.push_back(fmt::format(
            "- {} **{}**: {}: {}\n", change.trips() ? "❌" : "✅", heading(change.kind),
            code(title(change.case_id, change.device, change.dtype)), code(change.message)));
    }
    return fmt::format("### Against the baseline\n\n{}, with {} in both: {}.\n\n{}",
                       code(comparison.file), counted(comparison.compared, "result"),
                       change_counts(comparison), up_to(changes_size, items));
}

std::string run_line(const Run& run) {
    std::vector<std::string> facts{"gradcheck " + code(run.version),
                                   fmt::format("seed {}", run.seed),
                                   fmt::format("{} oracle", name(run.oracle))};
    if (run.shard) {
        facts.push_back("shard " + to_string(*run.shard));
    }
    for (const DeviceRecord& device : run.devices) {
        facts.push_back(code(device.description.empty()
                                 ? device.name
                                 : device.name + ": " + device.description.substr(0, 200)));
    }
    return join(facts, " · ") + "\n\n";
}

} // namespace

std::string markdown_report(const Report& report) {
    const Verdict outcome = verdict(report);
    std::vector<std::string> sections{
        fmt::format("## {} gradcheck: {}\n", outcome.kind == Verdict::Kind::passed ? "✅" : "❌",
                    outcome.headline)};
    if (!report.incomplete.empty()) {
        sections.push_back("**Incomplete**: " + code(report.incomplete) + "\n");
    }
    if (!report.results.empty()) {
        sections.push_back(Tally(report.results).text() + ".\n");
    }

    std::vector<std::string> failures;
    const bool strict = report.strict();
    std::size_t size = 0;
    for (const Result& result : report.results) {
        if (needs_attention(result, strict)) { // Those that cannot be shown are only counted.
            failures.push_back(
                size > failures_size ? "" : code_block(result_text(result, false)) + "\n");
            size += failures.back().size();
        }
    }
    if (!failures.empty()) {
        sections.push_back("### Failures\n\n" + up_to(failures_size, failures));
    }
    if (report.baseline) {
        sections.push_back(baseline_section(*report.baseline));
    }
    if (auto gaps = unchecked_lines(report, 20); !gaps.empty()) {
        for (std::string& gap : gaps) {
            gap = "- " + code(gap) + "\n";
        }
        sections.push_back("### Not verified\n\n" + up_to(gaps_size, gaps));
    }

    const std::vector<DeviceTable> tables = device_tables(report);
    std::string matrix = "### By op and dtype\n\n"
                         "A percentage is the most of its error budget that any element used.\n\n";
    for (const DeviceTable& table : tables) {
        matrix += table_text(table, tables_size / tables.size());
    }
    if (!tables.empty()) {
        sections.push_back(matrix);
    }
    std::vector<std::string> runs;
    for (const Run& run : report.runs) {
        runs.push_back(run_line(run));
    }
    sections.push_back(up_to(3000, runs));
    return join(sections, "\n");
}

} // namespace gradcheck::reports
