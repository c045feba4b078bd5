#include "cli/console.hpp"

#include <gradcheck/error.hpp>

#include <cerrno>
#include <cstdio>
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

} // namespace gradcheck::cli
