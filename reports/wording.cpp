#include "reports/wording.hpp"

#include "base/core/utf8.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck::reports {
namespace {

/// Controls, line separators, overrides of the writing direction, and what XML forbids.
bool must_be_spelled(char32_t code) {
    return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

} // namespace

std::string printable(std::string_view text) {
    const std::string valid = valid_utf8(text);
    std::string shown;
    for (std::size_t at = 0; at < valid.size();) {
        const auto lead = static_cast<unsigned char>(valid[at]);
        const unsigned length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
        std::uint32_t code = length == 1 ? lead : lead & (0x7FU >> length);
        for (unsigned i = 1; i < length; ++i) {
            code = code << 6U | (static_cast<unsigned char>(valid[at + i]) & 0x3FU);
        }
        if (code == '\t') {
            shown += ' ';
        } else if (must_be_spelled(code)) {
            shown += code < 0x80 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
        } else {
            shown.append(valid, at, length);
        }
        at += length;
    }
    return shown;
}

std::string indented(std::string_view text, std::string_view indent) {
    std::string lines;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find('\n'), text.size());
        lines.append(indent).append(printable(text.substr(0, end))).append("\n");
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return lines;
}

std::string shell_word(std::string_view text) {
    constexpr std::string_view plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
    if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) {
        return std::string(text);
    }
    std::string quoted = "'";
    for (const char letter : text) {
        quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    }
    return quoted + "'";
}

std::string counted(Index count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string budget_text(double used) {
    if (!std::isfinite(used)) {
        return "inf";
    }
    if (used > 1) {
        return used >= 100 && used < 1e6 ? fmt::format("{:.0f}x", used)
                                         : fmt::format("{:.3g}x", used);
    }
    return used > 0 && used < 0.01 ? "<1%" : fmt::format("{:.0f}%", 100 * used);
}

std::string title(std::string_view case_id, std::string_view device, std::optional<DType> dtype) {
    return fmt::format("{} on {}{}{}", printable(case_id), printable(device), dtype ? " in " : "",
                       dtype ? name(*dtype) : "");
}

std::string policy_in_words(const Precision& precision, DType dtype) {
    if (const auto& plain = precision.tolerance) {
        return fmt::format("atol {:g}, rtol {:g}, {:g} ulp", plain->atol, plain->rtol, plain->ulp);
    }
    const Precision usual = precision_for({}, "", dtype, 0);
    std::string words = fmt::format("{} tier", name(precision.tier));
    const auto mention = [&](auto Precision::* field, const std::string& text) {
        words += precision.*field == usual.*field ? "" : ", " + text;
    };
    mention(&Precision::accumulator, fmt::format("{} accumulator", name(precision.accumulator)));
    mention(&Precision::truncate_every,
            fmt::format("truncation every {} terms", precision.truncate_every));
    mention(&Precision::tensor_cores, fmt::format("{} tensor cores", name(precision.tensor_cores)));
    mention(&Precision::fast_math, "fast math");
    mention(&Precision::operand_bits, fmt::format("{}-bit operands", precision.operand_bits));
    mention(&Precision::flush_to_zero,
            precision.flush_to_zero ? "flush to zero" : "no flush to zero");
    mention(&Precision::flush_inputs, "inputs flushed");
    mention(&Precision::library_error, fmt::format("library error {:g}", precision.library_error));
    mention(&Precision::exact_probes, "no exact probes");
    mention(&Precision::fp8_overflow, fmt::format("fp8 overflow {}", name(precision.fp8_overflow)));
    mention(&Precision::kinks, "kinks as the reference has them");
    return words;
}

} // namespace gradcheck::reports
