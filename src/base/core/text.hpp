#pragma once

#include <span>
#include <string>
#include <string_view>

namespace gradcheck {

/// ASCII letters only.
std::string lower_case(std::string_view text);

std::string join(std::span<const std::string> words, std::string_view separator = ", ");

/// "; did you mean 'stride'?" if one of `known` is near `word`, else "".
std::string suggestion(std::string_view word, std::span<const std::string> known);

} // namespace gradcheck
