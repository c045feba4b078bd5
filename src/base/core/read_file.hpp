#pragma once

#include <optional>
#include <string>

namespace gradcheck {

/// The bytes of a file or a pipe; none if it has over `most`. Throws Error if it cannot be read.
std::optional<std::string> read_file(const std::string& path, std::size_t most);

} // namespace gradcheck
