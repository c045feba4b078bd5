#pragma once

#include <string_view>

namespace gradcheck::cli {

/// Writes to standard output. Throws Error on a full disk. Once the reader has closed the pipe, as
/// `head` does, the text is dropped, so that report files and the exit status still come out right.
void print(std::string_view text);

/// Writes to standard error.
void print_note(std::string_view text);

} // namespace gradcheck::cli
