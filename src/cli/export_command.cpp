#include "base/core/rounding.hpp"
#include "checker/data/inputs.hpp"
#include "checker/run/available_memory.hpp"
#include "checker/run/memory_estimate.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/outputs.hpp"
#include "cli/run_flags.hpp"
#include "reports/selection.hpp"
#include "reports/wording.hpp"
#include "spec/npy.hpp"
#include "spec/write.hpp"

#include <gradcheck/check.hpp>
#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace gradcheck::cli {
namespace {

namespace fs = std::filesystem;

/// Where a case goes: `out`/suite/name/dtype. It must be new, since it may hold recordings.
fs::path folder_for(const fs::path& out, const Case& spec, DType dtype) {
    const std::size_t slash = spec.id.find('/');
    fs::path folder = out;
    for (const std::string& part :
         {file_name(spec.id.substr(0, slash)), file_name(spec.id.substr(slash + 1)),
          std::string(name(dtype))}) {
        folder /= part;
        if (fs::is_symlink(folder)) {
            throw Error(folder.string() + " is a link, which could lead out of the folder");
        }
    }
    if (fs::exists(folder)) {
        throw Error(folder.string() +
                    " exists and may hold recordings; remove it, or use another --out");
    }
    return folder;
}

/// Returns the file's path within the folder.
std::string save(const fs::path& folder, const std::string& group, const std::string& name,
                 const Tensor& tensor) {
    const std::string relative = group + "/" + file_name(name, "[]") + ".npy";
    std::ostringstream bytes;
    spec::write_npy(bytes, tensor);
    fs::create_directories(folder / group);
    write_whole(folder / relative, bytes.view());
    return relative;
}

void require_memory(Case spec, DType dtype, int order) {
    spec.order = std::min(spec.order, order);
    const double needed = memory_estimate(resolve(spec, dtype));
    if (needed > available_memory()) {
        throw Error(
            fmt::format("{} needs about {:.3g} GB of memory, more than this machine has free",
                        spec.id, needed / 1e9));
    }
}

void export_case(const Case& original, DType dtype, const CheckOptions& options,
                 const fs::path& folder) {
    const auto [call, frame] = reference(original, dtype, options);
    Case spec = with_given_data(original, call, frame);
    spec.id += fmt::format(".{}", name(dtype));
    spec.description = "Overwrite the files in recorded/ with a device's results. They start as "
                       "NaN, so that one that is forgotten fails.";
    spec.known_failures.clear();
    for (const Slot& slot : slots(call)) {
        if (!frame[slot]) {
            continue;
        }
        save(folder, "oracle", slot.name, frame[slot]);
        // A device may leave out an auxiliary output, such as its random draw.
        if (slot.order > 0 || call.outputs[slot.operand].role != Operand::Role::auxiliary) {
            spec.recorded[slot.name] = {.shape = slot.shape,
                                        .source = TensorSpec::Source::given,
                                        .values =
                                            Tensor::filled(slot.dtype, slot.shape, not_a_number)};
        }
    }
    const std::string text =
        spec::spec_text(spec, [&](const auto& key, const auto& name, const Tensor& tensor) {
            return save(folder, key, name, tensor);
        });
    write_whole(folder / "spec.json", text);
}

} // namespace

int export_command(const ExportOptions& options) {
    const CheckOptions checking = check_options(options);
    const reports::Selection selection = describe_run(options, checking).selection;
    struct Export {
        const Case* spec;
        DType dtype;
        fs::path folder;
    };
    const std::vector<Case> cases = load_specs(options.specs);
    std::vector<Export> exports;
    try {
        for (const Case& spec : cases) {
            for (const DType dtype : spec.dtypes) {
                if (!spec.expect_error && selection.takes_case(spec.id, spec.tags) &&
                    selection.takes_dtype(dtype)) {
                    exports.push_back({&spec, dtype, folder_for(options.out, spec, dtype)});
                }
            }
        }
        if (exports.empty()) {
            throw Error("no case with tensors is selected, so nothing was exported");
        }
        for (const auto& [spec, dtype, folder] : exports) {
            require_memory(*spec, dtype, checking.order);
            fs::create_directories(folder);
            export_case(*spec, dtype, checking, folder);
            print(reports::printable((folder / "spec.json").string()) + "\n");
        }
    } catch (const fs::filesystem_error& error) {
        throw Error(
            fmt::format("cannot write {}: {}", error.path1().string(), error.code().message()));
    }
    print_note(fmt::format(
        "Exported {}. Overwrite each one's recorded/*.npy with your results, then:\n"
        "  gradcheck run {} --device recorded\n",
        reports::counted(std::ssize(exports), "spec"), reports::shell_word(options.out)));
    return exit_passed;
}

} // namespace gradcheck::cli
