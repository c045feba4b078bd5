#pragma once

#include <gradcheck/result.hpp>

#include <string>
#include <string_view>

/// How numbers, names and users' text are written in every format.
namespace gradcheck::reports {

/// Valid UTF-8 on one line, with anything that would steer a terminal or break XML spelled out, as
/// in "\x1b".
std::string printable(std::string_view text);

/// Each line of the text made printable, after `indent` and before a newline.
std::string indented(std::string_view text, std::string_view indent);

/// One word for a POSIX shell.
std::string shell_word(std::string_view text);

/// "1 result", "2 results".
std::string counted(Index count, std::string_view noun);

/// A share of a budget: "0%", "<1%", "37%", "41x".
std::string budget_text(double used);

/// "conv/padded on cpu in bf16".
std::string title(std::string_view case_id, std::string_view device, std::optional<DType> dtype);

/// "strict tier", then whatever else differs from the dtype's default; or the plain tolerance.
std::string policy_in_words(const Precision& precision, DType dtype);

} // namespace gradcheck::reports
