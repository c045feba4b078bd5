#include "base/core/text.hpp"
#include "base/core/utf8.hpp"
#include "ops/common/op_names.hpp"
#include "spec/cases.hpp"
#include "spec/expand.hpp"
#include "spec/shipped.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

namespace gradcheck {
namespace {

namespace fs = std::filesystem;
using spec::Field;

/// The `kind` of each other JSON file that gradcheck reads or writes.
const std::map<std::string, const char*> other_kinds{{"policy", "a policy"},
                                                     {"report", "a report"},
                                                     {"mutation", "a list of planted faults"},
                                                     {"devices", "a list of devices"}};

std::string read_suite_name(const Field& root) {
    if (const auto kind = root.find("kind");
        kind && kind->is(Field::Type::text) && other_kinds.contains(kind->text())) {
        root.fail(fmt::format("this is {}, not a spec", other_kinds.at(kind->text())));
    }
    spec::check_version(root);
    root.allow_keys({"$schema", "version", "name", "description", "defaults", "cases"});
    // As a report will spell it, so that a baseline has the same ids.
    std::string name = valid_utf8(fs::path(root.document().file()).stem().string());
    for (const char* key : {"$schema", "description", "name"}) {
        root.document().attempt([&] {
            if (const auto field = root.find(key); field && !field->text().empty()) {
                name = field->key() == "name" ? field->text() : name;
            }
        });
    }
    return name;
}

/// A rule for every case of a file may name a graph that only a later one defines.
void vet_tolerances(std::span<const Case> cases, const spec::Words& own_ops,
                    spec::Document& document) {
    std::set<spec::Words> vetted;
    for (const Case& spec : cases) {
        const auto is_new = [&](const PolicyRule& rule) { return vetted.insert(rule.ops).second; };
        try {
            if (std::ranges::count_if(spec.tolerance.rules, is_new) > 0) {
                vet_policy_ops(spec.tolerance, own_ops);
            }
        } catch (const Error& error) {
            document.record(
                fmt::format("case {}: {}", spec::quote(spec.id), spec::one_line(error.what())));
        }
    }
}

bool is_spec(const fs::path& file) {
    const std::string name = lower_case(file.filename().string());
    if (!name.ends_with(".json") || name.ends_with(".schema.json")) {
        return false;
    }
    std::error_code error;
    if (!fs::is_regular_file(file, error)) {
        return static_cast<bool>(error); // A broken link is reported; a pipe is passed over.
    }
    std::ifstream stream(file, std::ios::binary);
    return !other_kinds.contains(spec::peek_kind(stream));
}

/// Gathers the cases and the faults of many files. Each file and folder is read once, however
/// many paths or links lead to it.
class Loader {
  public:
    explicit Loader(std::span<const std::string> device_ops) : device_ops_(device_ops) {}

    void add(const std::string& given) {
        attempt([&] {
            const std::string path = spec::locate(given);
            std::error_code error;
            if (!fs::is_directory(path, error)) {
                add_file(path, given);
            } else if (!visited_.contains(fs::canonical(path)) && add_folder(path, given) == 0) {
                throw Error(given + ": the folder holds no spec (*.json)");
            }
        });
    }

    std::vector<Case> finish() {
        if (!faults_.empty()) {
            throw Error(join(faults_, "\n"));
        }
        return std::move(cases_);
    }

  private:
    void attempt(const std::function<void()>& load) {
        try {
            load();
        } catch (const Error& error) {
            faults_.emplace_back(error.what());
        } catch (const fs::filesystem_error& error) {
            faults_.push_back(error.path1().string() +
                              ": cannot read it: " + error.code().message());
        }
    }

    /// A pipe has no canonical path.
    bool is_new(const fs::path& path) {
        std::error_code error;
        const fs::path canonical = fs::canonical(path, error);
        return error || visited_.insert(canonical).second;
    }

    /// Returns how many specs it holds. `shown` is the path as the user would write it.
    int add_folder(const fs::path& folder, const fs::path& shown) {
        if (!is_new(folder)) {
            return 1;
        }
        int specs = 0;
        const std::set<fs::path> sorted(fs::directory_iterator(folder), fs::directory_iterator{});
        for (const fs::path& path : sorted) {
            attempt([&] {
                std::error_code error;
                if (path.filename().string().starts_with('.')) {
                    return;
                }
                if (fs::is_directory(path, error)) {
                    specs += add_folder(path, shown / path.filename());
                } else if (is_spec(path)) {
                    ++specs;
                    add_file(path, shown / path.filename());
                }
            });
        }
        return specs;
    }

    void add_file(const std::string& path, const std::string& shown) {
        if (!is_new(path)) {
            return;
        }
        std::set<std::string> clashing_files;
        for (Case& spec : parse_spec(spec::read_text(path), path, device_ops_)) {
            spec.file = shown;
            const auto [first, is_first] = file_of_id_.emplace(spec.id, shown);
            if (!is_first && clashing_files.insert(first->second).second) {
                faults_.push_back(fmt::format("{}: the id {} is repeated: {} has it too; give one "
                                              "of the files another 'name'",
                                              shown, spec::quote(spec.id), first->second));
            }
            cases_.push_back(std::move(spec));
        }
    }

    std::span<const std::string> device_ops_;
    std::vector<Case> cases_;
    std::vector<std::string> faults_;
    std::set<fs::path> visited_;
    std::map<std::string, std::string> file_of_id_;
};

} // namespace

std::vector<Case> parse_spec(std::string_view json, const std::string& file,
                             std::span<const std::string> device_ops) {
    spec::Document document(json, file);
    std::vector<Case> cases;
    document.attempt([&] {
        const Field root = document.root();
        if (!root.is(Field::Type::object)) {
            root.expected("an object with the key 'cases'");
        }
        const std::string suite = read_suite_name(root);
        spec::CaseReader reader(device_ops);
        std::set<std::string> names;
        spec::expand_cases(root, [&](const std::string& name, const Field& keys) {
            document.charge(suite.size() / sizeof(Field));
            Case& spec = cases.emplace_back(reader.read(name, keys));
            spec.id = suite + "/" + name;
            spec.file = file;
            if (!name.empty() && !names.insert(name).second) {
                keys.fail(fmt::format("the id {} is repeated", spec::quote(spec.id)));
            }
        });
    });
    vet_tolerances(cases, own_ops_of(cases, device_ops), document);
    document.finish();
    return cases;
}

std::vector<Case> load_specs(std::span<const std::string> paths,
                             std::span<const std::string> device_ops) {
    Loader loader(device_ops);
    for (const std::string& path : paths) {
        loader.add(path);
    }
    return loader.finish();
}

} // namespace gradcheck
