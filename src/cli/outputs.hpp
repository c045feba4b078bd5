#pragma once

#include "cli/commands.hpp"
#include "reports/formats.hpp"

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck::cli {

/// Throws Error if `write_whole` is bound to fail. Leaves nothing behind.
void require_writable(const std::string& path);

/// The file gets all of the text or stays as it was. "-" is standard output.
void write_whole(const std::string& path, std::string_view text);

/// Gives a text to its sink.
using Writer = std::function<void(const reports::Sink&)>;
void write_whole(const std::string& path, const Writer& write);

int exit_status(const reports::Report& report);

/// One harmless component of a path. A name that has to change gets its hash, so that no two
/// meet, even where letter case does not count.
std::string file_name(std::string_view name, std::string_view also_allowed = "");

/// Where a command's reports go.
class Outputs {
  public:
    /// Throws Error for a path that cannot be written, or that is named twice.
    explicit Outputs(const ReportPaths& paths);

    /// Throws Error if a report would replace this file.
    void spare(const std::string& input) const;
    /// The same for a JSON report, which only a newer one may replace.
    void spare_report(const std::string& input) const;

    [[nodiscard]] bool replaces_with_json(const std::string& file) const;

    /// Drops the JSON report, with a note, if it would replace its own baseline without having
    /// passed and checked all that the baseline does. The next run would accept the loss.
    void guard_baseline(const std::string& file, const reports::Report& baseline,
                        const reports::Report& report, int status);

    /// Writes the files, prints the preface and the summary, and returns the exit status.
    [[nodiscard]] int publish(const reports::Report& report, const std::string& preface = "") const;

    void write_files(const reports::Report& report) const;

    /// To standard output, or to standard error if a report goes there.
    void print_summary(std::string_view text) const;
    [[nodiscard]] reports::TerminalStyle style() const;

  private:
    struct File {
        std::string path;
        void (*write)(const reports::Report&, const reports::Sink&);

        [[nodiscard]] bool is_json() const;
    };
    std::vector<File> files_;
    bool takes_stdout_ = false;
};

} // namespace gradcheck::cli
