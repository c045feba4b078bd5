#include "spec/expand.hpp"

#include "base/core/text.hpp"
#include "spec/limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace gradcheck::spec {
namespace {

using Type = Field::Type;

bool is_own_key(std::string_view key) { return key == "name" || key == "extends"; }

/// `own` with what it inherits. Keys of `inputs` and `attrs` merge; other keys are replaced.
Field inherit(Field own, const Field& base) {
    const std::vector<Field> written = own.members();
    for (Field inherited : base.members()) {
        const std::string key = inherited.key();
        const auto mine = std::find_if(written.begin(), written.end(),
                                       [&](const Field& field) { return field.key() == key; });
        if (mine != written.end()) {
            if ((key != "inputs" && key != "attrs") || !mine->is(Type::object) ||
                !inherited.is(Type::object)) {
                continue;
            }
            for (const Field& member : mine->members()) {
                inherited.set(member.key(), member);
            }
        }
        if (!is_own_key(key)) {
            own.set(key, std::move(inherited));
        }
    }
    return own;
}

/// The first key of a path: a member's, which may hold dots as "grad.x" does, or else a new one.
std::string first_key(const Field& object, std::string_view path) {
    std::string key(path.substr(0, path.find_first_of(".[")));
    if (object.is(Type::object)) {
        for (const Field& member : object.members()) {
            const std::size_t length = member.key().size();
            if (length > key.size() && path.starts_with(member.key()) &&
                (length == path.size() || path[length] == '.')) {
                key = member.key();
            }
        }
    }
    return key;
}

/// Puts `value` at a path such as "inputs.x[1].shape" or "inputs.x.1.shape".
void assign(Field& keys, const Field& axis, const Field& value) {
    Field* at = &keys;
    std::string_view path = axis.key();
    for (std::size_t depth = 0; depth < limits::nesting; ++depth) {
        const bool in_list = at->is(Type::list);
        if (!in_list && !at->is(Type::object) && !at->is(Type::null)) {
            break;
        }
        std::string key;
        std::size_t position = 0;
        if (in_list) {
            const bool bracket = path.starts_with('[');
            path.remove_prefix(bracket ? 1 : 0);
            const auto [end, error] = std::from_chars(path.begin(), path.end(), position);
            path = {end, path.end()};
            if (error != std::errc() || position >= at->items().size() ||
                bracket != path.starts_with(']')) {
                break;
            }
            path.remove_prefix(bracket ? 1 : 0);
        } else {
            key = first_key(*at, path);
            if (key.empty()) {
                break;
            }
            path.remove_prefix(key.size());
        }
        if (path.empty()) {
            in_list ? void(at->item(position) = value) : at->set(key, value);
            return;
        }
        at = in_list ? &at->item(position) : &at->member(key);
        path.remove_prefix(path.starts_with('.') ? 1 : 0);
    }
    axis.fail("this path leads nowhere in the case; write it like 'inputs.x[0].shape'");
}

struct Axis {
    Field field;
    std::vector<Field> values;
};

/// Sorted by path.
std::vector<Axis> sweep_axes(const Field& sweep) {
    std::map<std::string, Axis> sorted;
    for (const Field& field : sweep.members()) {
        const std::string key = field.key().substr(0, field.key().find_first_of(".["));
        if (is_own_key(key) || key == "sweep") {
            field.fail(fmt::format("'{}' cannot be swept", key));
        }
        if (std::find(case_keys().begin(), case_keys().end(), key) == case_keys().end()) {
            const std::string near = suggestion(key, case_keys());
            field.fail(fmt::format("a path starts with a key of the case, not {}{}", quote(key),
                                   near.empty() ? "; such as 'attrs.axis'" : near));
        }
        if (!field.is(Type::list) || field.items().empty()) {
            field.expected("a list of one or more values");
        }
        sorted.emplace(field.key(), Axis{field, field.items()});
    }
    std::vector<Axis> axes;
    for (auto& [path, axis] : sorted) {
        axes.push_back(std::move(axis));
    }
    return axes;
}

/// A case as it is written, with what it inherits.
struct Entry {
    std::string name;
    Field keys;
    std::vector<Axis> axes;
    Shape sizes;
};

class Entries {
  public:
    explicit Entries(std::optional<Field> defaults) : defaults_(std::move(defaults)) {}

    std::vector<Entry> all;

    void add(Field written) {
        const auto name_field = written.find("name");
        const bool named = name_field && name_field->is(Type::text) && !name_field->text().empty();
        const std::string name = named ? name_field->text() : "";
        if (named) {
            written = written.scoped("case " + quote(name));
        }
        written.allow_keys(case_keys());
        if (!named) {
            written.complain("a case needs a 'name' that is text");
        }
        Document& document = written.document();
        std::optional<Field> keys;
        document.attempt([&] { keys = with_base(written); });
        if (named && !earlier_.emplace(name, keys).second) {
            written.fail("the name is repeated; an earlier case has it");
        }
        if (keys) {
            all.push_back(swept(name, *keys));
        }
    }

  private:
    /// None if the base has a fault, which has been reported.
    [[nodiscard]] std::optional<Field> with_base(const Field& written) const {
        std::optional<Field> base = defaults_;
        if (const auto extends = written.find("extends")) {
            const auto found = earlier_.find(extends->text());
            if (found == earlier_.end()) {
                Words names;
                for (const auto& [name, keys] : earlier_) {
                    names.push_back(name);
                }
                extends->fail(fmt::format("no earlier case is named {}{}", quote(extends->text()),
                                          suggestion(extends->text(), names)));
            }
            if (base = found->second; !base) {
                return std::nullopt;
            }
        }
        return base ? inherit(written, *base) : written;
    }

    Entry swept(const std::string& name, const Field& keys) {
        const auto sweep = keys.find("sweep");
        Entry entry{name, keys, sweep ? sweep_axes(*sweep) : std::vector<Axis>()};
        double count = 1;
        for (const Axis& axis : entry.axes) {
            entry.sizes.push_back(std::ssize(axis.values));
            count *= static_cast<double>(axis.values.size());
        }
        cases_ += count;
        if (cases_ > limits::cases_of_a_file) {
            sweep.value_or(keys).complain(
                fmt::format("with its sweeps the file has {:.6g} cases, over the limit of {}",
                            cases_, limits::cases_of_a_file));
            keys.document().finish();
        }
        return entry;
    }

    std::optional<Field> defaults_;
    std::map<std::string, std::optional<Field>> earlier_;
    double cases_ = 0;
};

std::optional<Field> read_defaults(const Field& root) {
    auto defaults = root.find("defaults");
    if (defaults) {
        defaults->allow_keys(case_keys());
        for (const Field& member : defaults->members()) {
            if (is_own_key(member.key())) {
                member.complain("each case has its own");
            }
        }
    }
    return defaults;
}

} // namespace

const Words& case_keys() {
    static const Words keys{
        "name",           "description",   "tags",       "op",       "inputs",       "attrs",
        "graph",          "extends",       "sweep",      "dtypes",   "order",        "wrt",
        "seed",           "grad_outputs",  "directions", "recorded", "expect_error", "tolerance",
        "known_failures", "output_dtypes", "outputs",    "modes"};
    return keys;
}

void expand_cases(const Field& root,
                  const std::function<void(const std::string&, const Field&)>& take) {
    Document& document = root.document();
    Entries entries(read_defaults(root));
    // All are counted first, so that too many are refused at once.
    for (const Field& written : root.at("cases").items()) {
        document.attempt([&] { entries.add(written); });
    }
    for (const Entry& entry : entries.all) {
        for (Index combination = 0; combination < element_count(entry.sizes); ++combination) {
            document.attempt([&] {
                const Shape chosen = unravel(combination, entry.sizes);
                Field keys = entry.keys;
                Words labels;
                for (std::size_t i = 0; i < entry.axes.size(); ++i) {
                    const Axis& axis = entry.axes[i];
                    assign(keys, axis.field, axis.values[chosen[i]]);
                    labels.push_back(axis.field.key() + "=" + axis.values[chosen[i]].compact());
                }
                const std::string name =
                    labels.empty() ? entry.name : entry.name + "[" + join(labels, ",") + "]";
                document.charge(name.size() / sizeof(Field));
                take(name, keys);
            });
        }
    }
}

} // namespace gradcheck::spec
