#include "cli/outputs.hpp"

#include "base/core/random.hpp"
#include "base/core/text.hpp"
#include "cli/console.hpp"
#include "reports/json.hpp"
#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <random>

namespace gradcheck::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const std::string& path, int cause) {
    throw Error(fmt::format("cannot write {}: {}", reports::printable(path), std::strerror(cause)));
}

bool is_stdout(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

/// A device or a pipe, which cannot be replaced and is written in place.
bool is_stream(const std::string& path) {
    std::error_code ignored;
    return path == "/dev/stderr" || fs::is_other(path, ignored);
}

bool is_same_file(const std::string& a, const std::string& b) {
    std::error_code absent;
    return fs::equivalent(a, b, absent);
}

/// The file that a path stands for, links followed, so that replacing it leaves them in place.
fs::path target_of(const std::string& path) {
    std::error_code error;
    fs::path target = fs::weakly_canonical(fs::absolute(path), error);
    while (!error && fs::is_symlink(target)) { // A link to a file that is not there yet.
        target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target), error);
    }
    if (error) {
        refuse(path, error.value());
    }
    return target;
}

/// Returns errno, or 0.
int write_and_close(int descriptor, std::string_view text, bool durably) {
    if (descriptor < 0) {
        return errno;
    }
    int cause = 0;
    while (!text.empty() && cause == 0) {
        const ssize_t written = write(descriptor, text.data(), text.size());
        if (written >= 0) {
            text.remove_prefix(static_cast<std::size_t>(written));
        } else if (errno != EINTR) {
            cause = errno;
        }
    }
    if (cause == 0 && durably && fsync(descriptor) != 0) {
        cause = errno;
    }
    return close(descriptor) != 0 && cause == 0 ? errno : cause;
}

/// Writes a new file beside the target, and returns its path.
fs::path write_beside(const fs::path& target, const std::string& path, std::string_view text,
                      bool durably) {
    fs::path draft =
        target.parent_path() / fmt::format(".gradcheck-{:08x}", std::random_device()());
    const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (const int cause = write_and_close(descriptor, text, durably)) {
        unlink(draft.c_str());
        refuse(path, cause);
    }
    return draft;
}

} // namespace

void require_writable(const std::string& path) {
    if (is_stdout(path)) {
        return;
    }
    if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
        refuse(path, errno);
    }
    if (is_stream(path)) {
        return;
    }
    const fs::path target = target_of(path);
    if (fs::is_directory(target) || !target.has_filename()) {
        refuse(path, EISDIR);
    }
    unlink(write_beside(target, path, "\n", false).c_str());
}

void write_whole(const std::string& path, std::string_view text) {
    if (is_stdout(path)) {
        print(text);
    } else if (is_stream(path)) {
        const int descriptor = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
        if (const int cause = write_and_close(descriptor, text, false)) {
            refuse(path, cause);
        }
    } else {
        const fs::path target = target_of(path);
        const fs::path draft = write_beside(target, path, text, true);
        std::error_code absent;
        if (const auto old = fs::status(target, absent); !absent) {
            fs::permissions(draft, old.permissions(), absent);
        }
        if (std::rename(draft.c_str(), target.c_str()) != 0) {
            const int cause = errno;
            unlink(draft.c_str());
            refuse(path, cause);
        }
    }
}

std::string file_name(std::string_view name, std::string_view also_allowed) {
    constexpr std::size_t longest = 80;
    std::string safe;
    for (const char letter : name.substr(0, longest)) {
        const bool plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                           letter == '_' || also_allowed.find(letter) != std::string_view::npos ||
                           (!safe.empty() && (letter == '.' || letter == '-'));
        safe += plain                            ? letter
                : letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + ('a' - 'A'))
                                                 : '_';
    }
    return safe == name && !name.empty()
               ? safe
               : fmt::format("{}-{:012x}", safe, stable_hash(name) >> 16U);
}

Outputs::Outputs(const ReportPaths& paths) : json_(paths.json) {
    std::map<fs::path, std::string> taken;
    const auto add = [&](const char* flag, const std::string& path, auto render) {
        if (path.empty()) {
            return;
        }
        require_writable(path);
        takes_stdout_ = takes_stdout_ || is_stdout(path);
        if (is_stdout(path) || !is_stream(path)) {
            const auto [other, is_free] =
                taken.emplace(is_stdout(path) ? "-" : target_of(path), flag);
            if (!is_free) {
                throw Error(
                    fmt::format("{} and {} both name {}", other->second, flag,
                                is_stdout(path) ? "standard output" : reports::printable(path)));
            }
        }
        files_.push_back({path, render});
    };
    add("--json", paths.json, reports::json_report);
    add("--html", paths.html, reports::html_report);
    add("--junit", paths.junit, reports::junit_report);
    add("--markdown", paths.markdown, reports::markdown_report);
}

void Outputs::spare(const std::string& input) const {
    for (const File& file : files_) {
        if (is_same_file(file.path, input)) {
            throw Error(reports::printable(file.path) +
                        " is an input, and a report would replace it");
        }
    }
}

void Outputs::spare_report(const std::string& input) const {
    if (!is_same_file(json_, input)) {
        spare(input);
    }
}

int Outputs::publish(const reports::Report& report) const {
    // Neither a full disk nor a full terminal may cost the other its report.
    const std::string summary = terminal_report(report, style());
    try {
        write_files(report);
    } catch (const Error&) {
        print_summary(summary);
        throw;
    }
    print_summary(summary);
    constexpr std::array by_verdict{exit_passed, exit_failed, exit_unusable};
    return by_verdict.at(static_cast<std::size_t>(verdict(report).kind));
}

void Outputs::write_files(const reports::Report& report) const {
    std::vector<std::string> faults;
    for (const File& file : files_) {
        try {
            write_whole(file.path, file.render(report));
        } catch (const Error& error) {
            faults.emplace_back(error.what());
        }
    }
    if (!faults.empty()) {
        throw Error(join(faults, "\n"));
    }
}

void Outputs::print_summary(std::string_view text) const {
    takes_stdout_ ? print_note(text) : print(text);
}

reports::TerminalStyle Outputs::style() const {
    const char* no_colour = std::getenv("NO_COLOR");
    const std::string folder = program_folder();
    return {.colour = is_terminal(takes_stdout_ ? STDERR_FILENO : STDOUT_FILENO) &&
                      (no_colour == nullptr || *no_colour == '\0'),
            .program_folder = folder.empty() ? "" : reports::shell_word(folder)};
}

} // namespace gradcheck::cli
