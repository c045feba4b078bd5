// The only file that includes CLI11, which is slow to compile.

#include "base/core/text.hpp"
#include "cli/commands.hpp"
#include "cli/completion.hpp"
#include "cli/console.hpp"
#include "cli/signals.hpp"
#include "reports/version.hpp"

#include <CLI/CLI.hpp>

#include <csignal>
#include <functional>

namespace gradcheck::cli {
namespace {

/// The command line: its commands, and the one that the user chose.
class Program {
  public:
    Program() {
        app_.set_version_flag("--version", std::string("gradcheck ") + version);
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

    void add_completion() {
        CLI::App& command =
            *app_.add_subcommand("completion", "Print a script for a shell's Tab key");
        command.add_option("shell", shell_, "bash, zsh or fish")
            ->type_name("SHELL")
            ->check(CLI::IsMember({"bash", "zsh", "fish"}).description(""))
            ->required();
        command.callback([this] {
            chosen_ = [this] {
                print(completion_script(shell_, completables()));
                return exit_passed;
            };
        });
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
            const auto started = app_.get_subcommands();
            print_error(complaint(error));
            print_note("Try 'gradcheck " + (started.empty() ? "" : started[0]->get_name() + " ") +
                       "--help'.\n");
            return exit_unusable;
        }
        if (!chosen_) {
            print_note(app_.help());
            return exit_unusable;
        }
        return chosen_();
    }

  private:
    std::vector<Completable> completables() {
        std::vector<Completable> all;
        for (const CLI::App* command : app_.get_subcommands({})) {
            all.push_back({command->get_name()});
            for (const CLI::Option* option : command->get_options()) {
                for (const std::string& name : option->get_lnames()) {
                    all.back().flags.push_back("--" + name);
                }
            }
        }
        return all;
    }

    /// Names a misspelt command or flag first, since it is the likely cause of any other complaint.
    std::string complaint(const CLI::ParseError& error) {
        const auto started = app_.get_subcommands();
        const std::vector<std::string> extras = app_.remaining(true);
        if (extras.empty() || (!started.empty() && !extras[0].starts_with('-'))) {
            return error.what();
        }
        const std::string word = extras[0].substr(0, extras[0].find('='));
        const bool is_flag = word.starts_with('-');
        if (is_flag && !started.empty() && !app_.remaining().empty()) {
            return "put " + word + " after the command";
        }
        std::vector<std::string> known;
        if (is_flag) {
            for (const CLI::Option* option :
                 (started.empty() ? &app_ : started[0])->get_options()) {
                known.push_back(option->get_name());
            }
        } else {
            for (const CLI::App* command : app_.get_subcommands({})) {
                known.push_back(command->get_name());
            }
        }
        return std::string("unknown ") + (is_flag ? "flag '" : "command '") + word + "'" +
               suggestion(word, known);
    }

    CLI::App app_{"Checks kernels' outputs and their first and second derivatives.", "gradcheck"};
    std::function<int()> chosen_;
    std::string shell_;
};

/// Refuses an empty value, so that an unset shell variable cannot switch off a gate or a report.
template <class Text>
CLI::Option* add_text(CLI::App& command, const char* flag, const char* placeholder, Text& text,
                      const char* help) {
    return command.add_option(flag, text, help)
        ->type_name(placeholder)
        ->allow_extra_args(false)
        ->check([](const std::string& value) { return value.empty() ? "the value is empty" : ""; });
}

void add_report_flags(CLI::App& command, ReportPaths& paths) {
    command.option_defaults()->group("Reports (\"-\" is standard output)");
    add_text(command, "--json", "FILE", paths.json, "Every result, for tools and baselines");
    add_text(command, "--html", "FILE", paths.html, "One page that works offline");
    add_text(command, "--junit", "FILE", paths.junit, "JUnit XML, for CI servers");
    add_text(command, "--markdown", "FILE", paths.markdown, "For a pull request or a job summary");
}

void add_gate_flags(CLI::App& command, bool& strict, std::string& baseline) {
    command.add_flag("--strict", strict, "Fail if anything is inconclusive or unsupported");
    add_text(command, "--baseline", "REPORT", baseline, "Fail if worse than this JSON report");
}

void add_specs(CLI::App& command, RunOptions& options) {
    command.add_option("specs", options.specs, "Spec files, or folders to search for *.json")
        ->type_name("SPEC")
        ->required();
}

void add_case_flags(CLI::App& command, RunOptions& options) {
    add_text(command, "--filter", "GLOB", options.filters,
             "Cases whose whole id matches, with * and ?");
    add_text(command, "--case", "ID", options.cases, "The case with exactly this id");
    add_text(command, "--tag", "WORD", options.tags, "Cases with this tag");
}

void add_result_flags(CLI::App& command, RunOptions& options) {
    add_text(command, "--dtype", "T", options.dtypes, "fp64, fp32, fp16 or bf16")->delimiter(',');
    command.add_option("--order", options.order, "No derivative above 0 or 1 (2: each case's own)")
        ->check(CLI::Range(0, 2).description(""))
        ->type_name("N");
}

void add_policy_flag(CLI::App& command, RunOptions& options) {
    add_text(command, "--policy", "NAME|FILE", options.policies,
             "A tier (strict, saved, eager, split), a GPU (v100, a100, ada, h100, b200, any_gpu), "
             "tf32, fast_math, pytorch, paddle, or a policy file. May be repeated");
}

void add_jobs_flag(CLI::App& command, RunOptions& options) {
    command.add_option("--jobs", options.jobs, "Checks at once (default: one for each core)")
        ->check(CLI::Range(1, 4096).description(""))
        ->type_name("N");
}

void add_method_flags(CLI::App& command, RunOptions& options) {
    command.option_defaults()->group("How");
    add_text(command, "--seed", "N", options.seed, "Draw other data (default 0)");
    add_text(command, "--oracle", "NAME", options.oracle,
             "precise (the default), or fd: finite differences")
        ->transform(CLI::IsMember({"precise", "fd"}, CLI::ignore_case).description(""));
    add_policy_flag(command, options);
    add_jobs_flag(command, options);
    command
        .add_option("--timeout", options.device.timeout,
                    "For one pass of a plug-in or Python device (default 120; 0: none)")
        ->type_name("SECONDS");
    add_text(command, "--python", "PATH", options.device.python,
             "The interpreter of Python devices");
    command.add_flag("--show-output", options.device.show_output,
                     "Copy what kernels print to standard error");
    command.add_flag("--fail-fast", options.fail_fast, "Stop at the first failure");
}

CLI::Option* add_failures_flag(CLI::App& command, RunOptions& options) {
    return add_text(command, "--out", "DIR", options.failures,
                    "For the specs of shrunk failures (default gradcheck-failures)");
}

void declare_run(CLI::App& command, RunOptions& options) {
    add_specs(command, options);
    command.option_defaults()->group("What to check (all but --order and --shard may be repeated)");
    add_text(command, "--device", "D", options.devices,
             "cpu (the default), recorded, onednn, opencl, cuda, torch, jax,\n"
             "paddle, or the path of a plug-in or of a Python file");
    add_result_flags(command, options);
    add_case_flags(command, options);
    add_text(command, "--shard", "I/N", options.shard, "Part I of N, counted from 1");

    add_method_flags(command, options);
    command.add_flag("--shrink", options.shrink,
                     "Reduce each failure to a small case, and save it");
    add_failures_flag(command, options)->needs("--shrink");
    add_gate_flags(command, options.strict, options.baseline);
    add_report_flags(command, options.reports);
}

void declare_explore(CLI::App& command, ExploreCommandOptions& options) {
    command
        .add_option("ops", options.specs,
                    "Ops of the catalogue; all, for every op that a device declares;\n"
                    "or spec files, whose cases are varied")
        ->type_name("OP")
        ->required();
    command.option_defaults()->group("What to check");
    add_text(command, "--device", "D", options.devices,
             "cpu (the default), onednn, opencl, cuda, torch, jax, paddle,\n"
             "or the path of a plug-in or of a Python file (repeatable)");
    add_result_flags(command, options);
    command.add_option("--count", options.count, "Cases for each op and device")->type_name("N");
    command
        .add_option("--time", options.seconds,
                    "For each op and device (with neither: 1000 cases or 50 seconds)")
        ->type_name("SECONDS");
    add_method_flags(command, options);
    add_failures_flag(command, options);
    add_report_flags(command, options.reports);
}

void declare_mutate(CLI::App& command, MutateOptions& options) {
    add_specs(command, options);
    add_result_flags(command, options);
    add_case_flags(command, options);
    add_text(command, "--seed", "N", options.seed, "Draw other data (default 0)");
    add_policy_flag(command, options);
    add_jobs_flag(command, options);
    add_text(command, "--device", "D", options.devices,
             "A file of kernels, for the references of its own ops");
    add_text(command, "--python", "PATH", options.device.python,
             "The interpreter of Python devices");
    add_text(command, "--out", "DIR", options.out,
             "Save a spec for each case that would close a gap");
    add_text(command, "--json", "FILE", options.reports.json, "Every fault, and what catches it");
}

void declare_list(CLI::App& command, RunOptions& options) {
    add_specs(command, options);
    add_case_flags(command, options);
    add_text(command, "--device", "D", options.devices, "Accept the ops that this device declares");
    add_text(command, "--python", "PATH", options.device.python,
             "The interpreter of Python devices");
}

void declare_ops(CLI::App& command, OpsOptions& options) {
    command.add_option("names", options.names, "Describe these ops")->type_name("NAME");
    command.add_flag("--markdown", options.markdown, "As a page of the manual");
}

void declare_export(CLI::App& command, ExportOptions& options) {
    add_specs(command, options);
    add_text(command, "--out", "DIR", options.out, "Gets a folder for each case and dtype")
        ->required();
    add_result_flags(command, options);
    add_case_flags(command, options);
    add_text(command, "--seed", "N", options.seed, "Draw other data (default 0)");
}

void declare_report(CLI::App& command, ReportOptions& options) {
    command
        .add_option("reports", options.files, "JSON reports: shards, or runs on different devices")
        ->type_name("REPORT")
        ->required();
    add_gate_flags(command, options.strict, options.baseline);
    add_report_flags(command, options.reports);
}

void declare_compare(CLI::App& command, CompareOptions& options) {
    add_text(command, "old", "REPORT", options.old_file, "The baseline's JSON report")->required();
    add_text(command, "new", "REPORT", options.new_file, "The report to judge")->required();
    add_report_flags(command, options.reports);
}

void declare_devices(CLI::App& command, DevicesOptions& options) {
    command.add_option("devices,--device", options.devices, "Names or paths (default: every name)")
        ->type_name("DEVICE");
    add_text(command, "--spec", "SPEC", options.specs,
             "Ask about these cases, in place of the shipped ones (repeatable)");
    command
        .add_option("--json", options.json, "Write JSON, to standard output if no file is named")
        ->type_name("FILE")
        ->expected(0, 1)
        ->default_str("-");
    add_text(command, "--python", "PATH", options.device.python,
             "The interpreter of Python devices");
}

void add_commands(Program& program) {
    program.add("run", "Check the cases of spec files on devices", run_command, declare_run);
    program.add("list", "Validate spec files, and print their cases' ids", list_command,
                declare_list);
    program.add("ops", "List or describe the ops of the catalogue", ops_command, declare_ops);
    program.add("export", "Write inputs and true results as .npy, and a spec to record into",
                export_command, declare_export);

    program.add("explore", "Check generated cases; shrink what fails, and save it as specs",
                explore_command, declare_explore);

    program.add("mutate", "Plant faults, and say which of them these specs would miss",
                mutate_command, declare_mutate);

    program.add("devices", "Show what each device supports, by op, dtype and order",
                devices_command, declare_devices);

    program.add("report", "Merge JSON reports, and draw them in other formats", report_command,
                declare_report);
    program.add("compare", "Say what got worse, better or unchecked between two reports",
                compare_command, declare_compare);
    program.add_completion();
}

} // namespace
} // namespace gradcheck::cli

int main(int count, char** arguments) {
    using namespace gradcheck::cli;
    // A closed pipe and a file-size limit become errors of the write that meets them.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    end_on_interruptions();
    try {
        const std::string started_as = count > 0 ? arguments[0] : "";
        program_folder() = started_as.substr(0, started_as.rfind('/') + 1);
        Program program;
        add_commands(program);
        return program.run(count, arguments);
    } catch (const std::bad_alloc&) {
        print_error("out of memory");
    } catch (const std::exception& error) {
        print_error(error.what());
    }
    return exit_unusable;
}
