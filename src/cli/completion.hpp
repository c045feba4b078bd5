#pragma once

#include <string>
#include <vector>

namespace gradcheck::cli {

/// A command as a shell should offer it.
struct Completable {
    std::string name;
    std::vector<std::string> flags;
};

/// A script for "bash", "zsh" or "fish" that completes commands, flags and the words they take.
std::string completion_script(const std::string& shell, const std::vector<Completable>& commands);

} // namespace gradcheck::cli
