#pragma once

#include <string>
#include <string_view>

namespace gradcheck {

/// The text, with U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

} // namespace gradcheck
