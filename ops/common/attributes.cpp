#include "base/core/rounding.hpp"
#include "base/core/text.hpp"
#include "ops/common/binding.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

template <class Test> bool is_list_of(const Value& value, Test test) {
    return value.is<Value::List>() && std::all_of(value.list().begin(), value.list().end(), test);
}

bool is_integer(const Value& value) { return value.is<Index>(); }

bool is_pair(const Value& value) {
    return is_list_of(value, is_integer) && value.list().size() == 2;
}

Value typed(const OpInfo& info, const Attribute& attribute, const Value& value) {
    const auto refuse = [&](Refusal refusal, const std::string& expected,
                            const std::string& hint = {}) {
        return RuleError(refusal, "attrs." + attribute.name,
                         fmt::format("{} needs '{}' to be {}, but it is {}{}", info.name,
                                     attribute.name, expected, to_string(value), hint));
    };
    const auto unless = [&](bool right, const char* expected) {
        return right ? value : throw refuse(Refusal::type, expected);
    };
    if (value.is<std::string>() && !attribute.words.empty()) {
        for (const std::string& word : attribute.words) {
            if (lower_case(word) == lower_case(value.word())) {
                return word;
            }
        }
        throw refuse(Refusal::value, "one of " + join(attribute.words),
                     suggestion(value.word(), attribute.words));
    }
    const bool integers = is_integer(value) || is_list_of(value, is_integer);
    switch (attribute.type) {
    case Attribute::Type::flag: return unless(value.is<bool>(), "true or false");
    case Attribute::Type::integer: return unless(is_integer(value), "an integer");
    case Attribute::Type::integers: return unless(integers, "an integer or a list of integers");
    case Attribute::Type::padding:
        return unless(integers || is_list_of(value, is_pair), "integers, or pairs of them");
    case Attribute::Type::word: throw refuse(Refusal::type, "one of " + join(attribute.words));
    case Attribute::Type::number: break;
    }
    if (value.is<std::string>() &&
        (lower_case(value.word()) == "inf" || lower_case(value.word()) == "-inf")) {
        return value.word()[0] == '-' ? -infinity : infinity;
    }
    return unless(is_integer(value) || value.is<double>(), "a number").number();
}

} // namespace

Attrs typed_attributes(const OpInfo& info, const Attrs& given) {
    std::vector<std::string> names;
    for (const Attribute& attribute : info.attributes) {
        names.push_back(attribute.name);
    }
    for (const auto& [name, value] : given) {
        if (std::count(names.begin(), names.end(), name) == 0) {
            throw Error(fmt::format("{} has no attribute '{}' (it has {}){}", info.name, name,
                                    names.empty() ? "none" : join(names), suggestion(name, names)));
        }
    }
    Attrs attrs;
    for (const Attribute& attribute : info.attributes) {
        const auto found = given.find(attribute.name);
        const Value& value =
            found == given.end() || found->second.is_null() ? attribute.fallback : found->second;
        if (value.is_null() && attribute.required) {
            throw Error(fmt::format("{} needs the attribute '{}'", info.name, attribute.name));
        }
        attrs[attribute.name] = value.is_null() ? value : typed(info, attribute, value);
    }
    return attrs;
}

bool is_default(const Call& call, std::string_view attribute) {
    if (!call.definition || !call.nodes.empty()) {
        return false;
    }
    Call without = call;
    without.outputs.clear();
    without.attrs.erase(std::string(attribute));
    try {
        without.attrs = typed_attributes(call.definition->info(), without.attrs);
        call.definition->resolve(without);
    } catch (const Error&) {
        return false;
    }
    return without.attrs == call.attrs;
}

} // namespace gradcheck
