#include "cli/progress.hpp"

#include "cli/console.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace gradcheck::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view erase_line = "\r\x1b[K";

} // namespace

Progress::Progress(Index total)
    : total_(total), redraws_(is_terminal(STDERR_FILENO)), due_(redraws_ ? 0.5s : 10.0s) {}

Progress::~Progress() {
    if (drawn_) {
        print_note(erase_line);
    }
}

void Progress::count(bool failed) {
    ++done_;
    failed_ += failed ? 1 : 0;
}

void Progress::show() {
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    if (elapsed < due_) {
        return;
    }
    const Index done = done_;
    const std::string line = fmt::format("checked {} of {}, {} failing, {:.0f} s", done, total_,
                                         failed_.load(), elapsed.count());
    if (redraws_) {
        constexpr std::size_t width = 20;
        const std::string bar(total_ == 0 ? 0 : width * static_cast<std::size_t>(done) / total_,
                              '=');
        print_note(fmt::format("{}[{:<{}}] {}", erase_line, bar, width, line));
        drawn_ = true;
    } else {
        print_note(line + "\n");
        due_ = elapsed + 10s;
    }
}

} // namespace gradcheck::cli
