#include "cli/console.hpp"

#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace gradcheck::cli {

void print(std::string_view text) {
    const bool written =
        std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
    if (!written && errno != EPIPE) {
        throw Error(std::string("cannot write to standard output: ") + std::strerror(errno));
    }
}

void print_note(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void print_error(std::string_view message) {
    print_note(reports::indented(message, "gradcheck: "));
}

bool is_terminal(int descriptor) {
    const char* kind = std::getenv("TERM");
    return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string& program_folder() {
    static std::string folder;
    return folder;
}

} // namespace gradcheck::cli
