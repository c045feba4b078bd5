#include "base/core/text.hpp"
#include "reports/formats.hpp"
#include "reports/overview.hpp"
#include "reports/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::reports {
namespace {

/// ANSI select-graphic-rendition codes.
enum class Ink : std::uint8_t { plain = 0, bold = 1, faint = 2, red = 31, green = 32, yellow = 33 };

Ink ink_of(Status status) {
    if (status == Status::pass) {
        return Ink::green;
    }
    return is_unchecked(status) || status == Status::xfail ? Ink::yellow : Ink::red;
}

std::string inked(std::string_view text, Ink ink, const TerminalStyle& style) {
    return style.colour && ink != Ink::plain
               ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text)
               : std::string(text);
}

std::string upper_case(std::string_view text) {
    std::string upper(text);
    for (char& letter : upper) {
        letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    }
    return upper;
}

struct Cell {
    std::string text;
    Ink ink = Ink::plain;
};

std::string table_text(const DeviceTable& table, const TerminalStyle& style) {
    std::vector<std::vector<Cell>> rows{{{printable(table.device), Ink::bold}}};
    for (const auto dtype : table.dtypes) {
        rows[0].push_back({std::string(dtype ? name(*dtype) : "expected errors"), Ink::bold});
    }
    for (const auto& [op, cells] : table.ops) {
        auto& row = rows.emplace_back(1, Cell{"  " + printable(op)});
        for (const auto dtype : table.dtypes) {
            const auto cell = cells.find(dtype);
            row.push_back(cell == cells.end()
                              ? Cell{"-", Ink::faint}
                              : Cell{cell_text(cell->second, dtype), ink_of(cell->second.worst())});
        }
    }
    std::vector<std::size_t> widths(rows[0].size());
    for (const auto& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            widths[i] = std::max(widths[i], row[i].text.size());
        }
    }
    std::string text;
    for (const auto& row : rows) {
        text += inked(fmt::format("{:<{}}", row[0].text, widths[0]), row[0].ink, style);
        for (std::size_t i = 1; i < row.size(); ++i) {
            text += inked(fmt::format("{:>{}}", row[i].text, widths[i] + 3), row[i].ink, style);
        }
        text += '\n';
    }
    return text;
}

/// With the digits that tell the dtype's neighbours apart, and one more.
std::string value_text(double value, DType dtype) {
    const int digits = static_cast<int>(std::ceil(format_of(dtype).bits * std::log10(2.0))) + 2;
    return dtype == DType::fp64 ? fmt::format("{}", value) : fmt::format("{:.{}g}", value, digits);
}

std::string passing_text(const TensorResult& tensor) {
    std::vector<std::string> facts{counted(tensor.compared, "element")};
    if (tensor.sensitivity && tensor.sharp && *tensor.sharp * 2 < tensor.compared) {
        facts.push_back(fmt::format("{} judged sharply", *tensor.sharp));
    }
    if (tensor.on_kink > 0) {
        facts.push_back(fmt::format("{} on a kink", tensor.on_kink));
    }
    if (!tensor.worst.empty()) {
        // Not the worst error in ulps, which is huge wherever terms cancel.
        if (tensor.oracle != name(Oracle::fd)) {
            facts.push_back(fmt::format("rms error {:.2g}", tensor.rms_relative));
        }
        facts.push_back(budget_text(tensor.worst[0].budget_used) + " of the budget used");
    }
    if (tensor.sensitivity) {
        facts.push_back(fmt::format("sensitivity {:.2g}", *tensor.sensitivity));
    }
    if (tensor.tier_needed) {
        facts.push_back(fmt::format("at tier {}", name(*tensor.tier_needed)));
    }
    return fmt::format("pass ({})\n", join(facts)) + indented(tensor.message, "    ");
}

std::string failing_text(const TensorResult& tensor, DType dtype) {
    const std::string count =
        fmt::format("{} of {}", tensor.failed, counted(tensor.elements, "element"));
    std::string text = printable(tensor.message.empty() ? "failed" : tensor.message);
    if (tensor.failed > 0 && text.find(count) == std::string::npos) {
        text += "; " + count;
    }
    text += fmt::format(" ({})\n", tensor.oracle != name(Oracle::fd)
                                       ? policy_in_words(tensor.precision, dtype)
                                       : printable(tensor.oracle) + " oracle");
    if (!tensor.worst.empty()) {
        const Element& worst = tensor.worst.front();
        const auto value = [own = tensor.dtype.value_or(dtype)](double x) {
            return value_text(x, is_floating(own) ? own : DType::fp64);
        };
        const std::string want = worst.slack > 0 ? value(worst.want - worst.slack) + " to " +
                                                       value(worst.want + worst.slack)
                                                 : value(worst.want);
        text += fmt::format("    worst at {}: got {}, want {}, budget {:.3g}{}\n",
                            gradcheck::to_string(worst.index), value(worst.got), want,
                            worst.budget - worst.slack,
                            std::isfinite(worst.budget_used)
                                ? fmt::format(" ({} used)", budget_text(worst.budget_used))
                                : "");
    }
    return text;
}

/// With its dtype, if the result's tensors are not all in the working one.
std::string label_of(const TensorResult& tensor, const Result& result) {
    const bool mixed = std::ranges::any_of(result.tensors, [&](const TensorResult& it) {
        return it.dtype && it.dtype != result.dtype;
    });
    return printable(tensor.name) +
           (mixed && tensor.dtype ? fmt::format(" ({})", name(*tensor.dtype)) : "");
}

std::string tensor_text(const TensorResult& tensor, const Result& result) {
    const DType dtype = result.dtype.value_or(DType::fp64);
    std::string text = fmt::format("  {}: ", label_of(tensor, result));
    if (tensor.status == Status::pass) {
        text += passing_text(tensor);
    } else if (tensor.status == Status::fail || tensor.status == Status::xfail) {
        text += failing_text(tensor, dtype);
    } else {
        text += fmt::format("{}{}{}\n", name(tensor.status), tensor.message.empty() ? "" : ": ",
                            printable(tensor.message));
    }
    for (const Finding& finding : tensor.diagnosis) {
        if (tensor.message.find(finding.text) == std::string::npos) {
            text += "    diagnosis: " + printable(finding.text) + "\n";
        }
    }
    return text;
}

std::string verdict_line(const Report& report, const TerminalStyle& style) {
    const Verdict outcome = verdict(report);
    constexpr std::array words{"PASSED", "FAILED", "NO VERDICT"};
    double seconds = 0;
    for (const Run& run : report.runs) {
        seconds += run.seconds;
    }
    const Tally tally(report.results);
    return fmt::format("{}: {} ({}{:.1f} s)\n",
                       inked(words.at(static_cast<std::size_t>(outcome.kind)),
                             outcome.kind == Verdict::Kind::passed ? Ink::green : Ink::red, style),
                       outcome.headline, tally.worst() == Status::pass ? "" : tally.text() + "; ",
                       seconds);
}

} // namespace

std::string result_text(const Result& result, bool every_tensor, const TerminalStyle& style) {
    const bool in_part = result.status == Status::pass && fails_run(result, true);
    const std::string word = result.checker_error ? "CHECKER ERROR"
                             : in_part            ? "PARTLY CHECKED"
                                                  : upper_case(name(result.status));
    const Ink ink = result.checker_error ? Ink::red : in_part ? Ink::yellow : ink_of(result.status);
    std::string text =
        fmt::format("{} {}\n", inked(word, ink, style),
                    inked(title(result.case_id, result.device, result.dtype), Ink::bold, style));
    if (result.checker_error) {
        text += "  This is a fault of gradcheck, and says nothing about the kernel.\n";
    }
    // The message of an ordinary failure or doubt only sums up the lines on its tensors.
    const bool told_by_tensors =
        (result.status == Status::fail || result.status == Status::inconclusive) &&
        !result.checker_error &&
        std::ranges::count(result.tensors, result.status, &TensorResult::status) > 0;
    if (!told_by_tensors) {
        text += indented(result.message, "  ");
    }
    std::vector<std::string> passing;
    for (const TensorResult& tensor : result.tensors) {
        if (tensor.status == Status::pass && !every_tensor) {
            passing.push_back(label_of(tensor, result));
        } else if (tensor.status != result.status || tensor.message != result.message ||
                   tensor.compared > 0 || told_by_tensors) {
            text += tensor_text(tensor, result);
        }
    }
    if (!passing.empty()) {
        text += fmt::format("  passed: {}\n", join(passing));
    }
    for (const std::string& what : result.not_checked) {
        if (told_by_tensors || result.message.find(what) == std::string::npos) {
            text += "  not checked: " + printable(what) + "\n";
        }
    }
    if (result.repeatable == false) {
        text += "  a second run gave other bits\n";
    }
    text += indented(result.output, "  | ");
    if (!result.rerun.empty()) {
        text += fmt::format("  rerun: {}\n", printable(style.program_folder + result.rerun));
    }
    return text;
}

std::string terminal_comparison(const Comparison& comparison, const TerminalStyle& style) {
    constexpr Index most_additions = 10;
    std::string text =
        fmt::format("Against the baseline {} ({} in both): {}\n", printable(comparison.file),
                    counted(comparison.compared, "result"), change_counts(comparison));
    Index additions = 0;
    for (const Change& change : comparison.changes) {
        if (change.kind == Change::Kind::added && ++additions > most_additions) {
            continue;
        }
        text += fmt::format(
            "  {}: {}: {}\n",
            inked(heading(change.kind), change.trips() ? Ink::red : Ink::green, style),
            title(change.case_id, change.device, change.dtype), printable(change.message));
    }
    if (additions > most_additions) {
        text += fmt::format("  and {} more {}\n", additions - most_additions,
                            heading(Change::Kind::added));
    }
    return text;
}

std::string terminal_report(const Report& report, const TerminalStyle& style) {
    std::vector<std::string> blocks;
    bool shows_budget = false;
    for (const DeviceTable& table : device_tables(report)) {
        blocks.push_back(table_text(table, style));
        shows_budget = shows_budget || blocks.back().find('%') != std::string::npos;
    }
    if (shows_budget) {
        blocks.push_back(
            inked("A percentage is the most of its error budget that any element used.", Ink::faint,
                  style) +
            "\n");
    }
    if (const auto lines = unchecked_lines(report, 12); !lines.empty()) {
        blocks.push_back(inked("Not verified", Ink::yellow, style) + "\n  " + join(lines, "\n  ") +
                         "\n");
    }
    if (report.baseline) {
        blocks.push_back(terminal_comparison(*report.baseline, style));
    }
    const bool strict = report.strict();
    for (const Result& result : report.results) {
        if (needs_attention(result, strict)) {
            blocks.push_back(result_text(result, false, style));
        }
    }
    const std::string incomplete =
        report.incomplete.empty() ? "" : "Incomplete: " + printable(report.incomplete) + "\n";
    blocks.push_back(incomplete + verdict_line(report, style));
    return join(blocks, "\n");
}

} // namespace gradcheck::reports
