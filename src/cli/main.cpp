// The only file that includes CLI11, which is slow to compile.

#include "cli/commands.hpp"
#include "cli/console.hpp"

#include <CLI/CLI.hpp>

#include <csignal>
#include <functional>

namespace gradcheck::cli {
namespace {

/// The command line: its commands, and the one that the user chose.
class Program {
  public:
    Program() {
        app_.set_version_flag("--version", "gradcheck " GRADCHECK_VERSION);
        app_.require_subcommand(0, 1);
        app_.footer("Exit status: 0, something was checked and nothing failed; 1, a check failed;\n"
                    "2, the run could not be made or nothing was checked.");
    }

    /// Adds a command. `declare(command, options)` binds its flags to the fields of its options.
    template <class Options, class Declare>
    void add(const char* name, const char* summary, int (*function)(const Options&),
             Declare declare) {
        const auto options = std::make_shared<Options>();
        CLI::App& command = *app_.add_subcommand(name, summary);
        declare(command, *options);
        command.callback([=, this] { chosen_ = [=] { return function(*options); }; });
    }

    int run(int count, char** arguments) {
        try {
            app_.parse(count, arguments);
        } catch (const CLI::Success& request) {
            std::ostringstream text;
            app_.exit(request, text);
            print(text.str());
            return exit_passed;
        } catch (const CLI::ParseError& error) {
            print_note(std::string("gradcheck: ") + error.what() + "\nTry 'gradcheck --help'.\n");
            return exit_unusable;
        }
        if (!chosen_) {
            print_note(app_.help());
            return exit_unusable;
        }
        return chosen_();
    }

  private:
    CLI::App app_{"Checks kernels' outputs and their first and second derivatives.", "gradcheck"};
    std::function<int()> chosen_;
};

void add_commands([[maybe_unused]] Program& program) {
    // run

    // list, ops, export

    // devices

    // report, compare
}

} // namespace
} // namespace gradcheck::cli

int main(int count, char** arguments) {
    using namespace gradcheck::cli;
    std::signal(SIGPIPE, SIG_IGN);
    try {
        Program program;
        add_commands(program);
        return program.run(count, arguments);
    } catch (const std::bad_alloc&) {
        print_note("gradcheck: out of memory\n");
    } catch (const std::exception& error) {
        print_note(std::string("gradcheck: ") + error.what() + "\n");
    }
    return exit_unusable;
}
