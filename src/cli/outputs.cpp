#include "cli/outputs.hpp"

#include "base/core/random.hpp"
#include "base/core/text.hpp"
#include "cli/console.hpp"
#include "reports/baseline.hpp"
#include "reports/json.hpp"
#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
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

/// Passes the text on in blocks, since its pieces may be tiny.
void write_in_blocks(const Writer& write, const reports::Sink& sink) {
    constexpr std::size_t block_size = 1U << 16U;
    std::string block;
    write([&](std::string_view piece) {
        block += piece;
        if (block.size() >= block_size) {
            sink(block);
            block.clear();
        }
    });
    sink(block);
}

/// `descriptor` is what opening the file returned.
void write_and_close(int descriptor, const std::string& path, const Writer& write, bool durably) {
    if (descriptor < 0) {
        refuse(path, errno);
    }
    try {
        write_in_blocks(write, [&](std::string_view text) {
            while (!text.empty()) {
                const ssize_t written = ::write(descriptor, text.data(), text.size());
                if (written >= 0) {
                    text.remove_prefix(static_cast<std::size_t>(written));
                } else if (errno != EINTR) {
                    refuse(path, errno);
                }
            }
        });
        if (durably && fsync(descriptor) != 0) {
            refuse(path, errno);
        }
    } catch (...) {
        close(descriptor);
        throw;
    }
    if (close(descriptor) != 0) {
        refuse(path, errno);
    }
}

/// Writes a new file beside the target, and returns its path.
fs::path write_beside(const fs::path& target, const std::string& path, const Writer& write,
                      bool durably) {
    fs::path draft =
        target.parent_path() / fmt::format(".gradcheck-{:08x}", std::random_device()());
    try {
        write_and_close(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), path,
                        write, durably);
    } catch (...) {
        unlink(draft.c_str());
        throw;
    }
    return draft;
}

[[noreturn]] void refuse_to_replace(const std::string& input) {
    throw Error(reports::printable(input) + " is an input, and a report would replace it");
}

void write_markdown(const reports::Report& report, const reports::Sink& sink) {
    sink(reports::markdown_report(report));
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
    unlink(
        write_beside(target, path, [](const reports::Sink& sink) { sink("\n"); }, false).c_str());
}

void write_whole(const std::string& path, std::string_view text) {
    write_whole(path, [text](const reports::Sink& sink) { sink(text); });
}

void write_whole(const std::string& path, const Writer& write) {
    if (is_stdout(path)) {
        write_in_blocks(write, print);
    } else if (is_stream(path)) {
        write_and_close(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC), path, write, false);
    } else {
        const fs::path target = target_of(path);
        const fs::path draft = write_beside(target, path, write, true);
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

int exit_status(const reports::Report& report) {
    constexpr std::array by_verdict{exit_passed, exit_failed, exit_unusable};
    return by_verdict.at(static_cast<std::size_t>(verdict(report).kind));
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

Outputs::Outputs(const ReportPaths& paths) {
    std::map<fs::path, std::string> taken;
    const auto add = [&](const char* flag, const std::string& path, auto write) {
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
        files_.push_back({path, write});
    };
    add("--json", paths.json, reports::write_json);
    add("--html", paths.html, reports::write_html);
    add("--junit", paths.junit, reports::write_junit);
    add("--markdown", paths.markdown, write_markdown);
}

bool Outputs::File::is_json() const { return write == reports::write_json; }

void Outputs::spare(const std::string& input) const {
    for (const File& file : files_) {
        if (is_same_file(file.path, input)) {
            refuse_to_replace(file.path);
        }
    }
}

void Outputs::spare_report(const std::string& input) const {
    for (const File& file : files_) {
        if (!file.is_json() && is_same_file(file.path, input)) {
            refuse_to_replace(file.path);
        }
    }
}

bool Outputs::replaces_with_json(const std::string& file) const {
    return std::ranges::any_of(
        files_, [&](const File& it) { return it.is_json() && is_same_file(it.path, file); });
}

void Outputs::guard_baseline(const std::string& file, const reports::Report& baseline,
                             const reports::Report& report, int status) {
    if (!replaces_with_json(file) || (status == exit_passed && covers(report, baseline))) {
        return;
    }
    std::erase_if(files_, [](const File& it) { return it.is_json(); });
    print_error(fmt::format("note: the baseline {} is kept and not replaced, since this run {}; "
                            "to save the run, give --json another file",
                            reports::printable(file),
                            !report.incomplete.empty() ? "is incomplete"
                            : status != exit_passed    ? "does not pass"
                                                       : "leaves out part of it"));
}

int Outputs::publish(const reports::Report& report, const std::string& preface) const {
    // Neither a full disk nor a full or lost terminal may cost the other its report.
    const auto summarise = [&] {
        print_summary(preface);
        print_summary(terminal_report(report, style()));
    };
    try {
        write_files(report);
    } catch (const Error&) {
        summarise();
        throw;
    }
    summarise();
    return exit_status(report);
}

void Outputs::write_files(const reports::Report& report) const {
    std::vector<std::string> faults;
    for (const File& file : files_) {
        try {
            write_whole(file.path, [&](const reports::Sink& sink) { file.write(report, sink); });
        } catch (const Error& error) {
            faults.emplace_back(error.what());
        } catch (const std::bad_alloc&) {
            faults.push_back("cannot write " + reports::printable(file.path) + ": out of memory");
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
