#include "base/core/read_file.hpp"

#include <gradcheck/error.hpp>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace gradcheck {

std::optional<std::string> read_file(const std::string& path, std::size_t most) {
    std::error_code no_size;
    if (std::filesystem::file_size(path, no_size) > most && !no_size) {
        return std::nullopt;
    }
    std::ifstream stream(path, std::ios::binary);
    std::string text;
    std::array<char, 1U << 16U> block;
    // A pipe has no size to ask for.
    while (stream && text.size() <= most) {
        stream.read(block.data(), block.size());
        text.append(block.data(), stream.gcount());
    }
    if (!stream.is_open() || stream.bad()) {
        throw Error(path + ": cannot read it: " + std::strerror(errno));
    }
    return text.size() > most ? std::nullopt : std::optional(std::move(text));
}

} // namespace gradcheck
