#include "cli/completion.hpp"

#include "base/core/text.hpp"

#include <fmt/core.h>

#include <array>

namespace gradcheck::cli {
namespace {

struct Choices {
    std::string_view flag;
    std::string_view words;
};

/// Where none of these fits what was typed, a shell offers files.
constexpr std::array choices{
    Choices{"--device", "cpu recorded onednn opencl cuda torch jax paddle"},
    Choices{"--dtype", "fp64 fp32 fp16 bf16"},
    Choices{"--oracle", "precise fd"},
    Choices{"--order", "0 1 2"},
    Choices{"--policy",
            "strict saved eager split pytorch paddle v100 a100 ada h100 b200 tf32 fast_math"},
};

std::string for_bash(const std::vector<Completable>& commands) {
    std::vector<std::string> names;
    std::string by_command;
    for (const Completable& command : commands) {
        names.push_back(command.name);
        by_command +=
            fmt::format("        {}) words='{}' ;;\n", command.name, join(command.flags, " "));
    }
    std::string by_flag;
    for (const auto& [flag, words] : choices) {
        by_flag += fmt::format("        {}) words='{}' ;;\n", flag, words);
    }
    return fmt::format(R"sh(_gradcheck() {{
    local typed=${{COMP_WORDS[COMP_CWORD]}} words=
    if ((COMP_CWORD == 1)); then
        words='{} --help --version'
    elif [[ $typed == -* ]]; then
        case ${{COMP_WORDS[1]}} in
{}        esac
    else
        case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{}        esac
    fi
    COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _gradcheck gradcheck
)sh",
                       join(names, " "), by_command, by_flag);
}

std::string for_fish(const std::vector<Completable>& commands) {
    std::string script;
    for (const Completable& command : commands) {
        script +=
            fmt::format("complete -c gradcheck -n __fish_use_subcommand -f -a {}\n", command.name);
        for (const std::string& flag : command.flags) {
            script += fmt::format("complete -c gradcheck -n '__fish_seen_subcommand_from {}' -l {}",
                                  command.name, flag.substr(2));
            for (const Choices& it : choices) {
                script += it.flag == flag ? fmt::format(" -r -a '{}'", it.words) : "";
            }
            script += '\n';
        }
    }
    return script;
}

} // namespace

std::string completion_script(const std::string& shell, const std::vector<Completable>& commands) {
    return shell == "fish"  ? for_fish(commands)
           : shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" + for_bash(commands)
                            : for_bash(commands);
}

} // namespace gradcheck::cli
