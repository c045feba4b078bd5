#pragma once

#include <string>
#include <string_view>

namespace gradcheck::cli {

/// Writes to standard output. Throws Error on a full disk. Once the reader has closed the pipe, as
/// `head` does, the text is dropped, so that report files and the exit status still come out right.
void print(std::string_view text);

/// Writes to standard error.
void print_note(std::string_view text);

/// Writes "gradcheck: ..." to standard error. The message may have several lines, and users' text.
void print_error(std::string_view message);

/// Whether the file descriptor is a terminal that takes escape sequences.
bool is_terminal(int descriptor);

/// The folder by which the program was started, with its slash; empty if the PATH was searched.
std::string& program_folder();

} // namespace gradcheck::cli
