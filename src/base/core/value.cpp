#include "base/core/text.hpp"

#include <gradcheck/value.hpp>

#include <fmt/core.h>

namespace gradcheck {

double Value::number() const {
    return is<Index>() ? static_cast<double>(integer()) : std::get<double>(held_);
}

Shape Value::integers() const {
    if (!is<List>()) {
        return {integer()};
    }
    Shape all;
    for (const Value& item : list()) {
        const Shape part = item.integers();
        all.insert(all.end(), part.begin(), part.end());
    }
    return all;
}

bool Value::operator==(const Value& other) const { return held_ == other.held_; }

std::string to_string(const Value& value) {
    if (value.is<Value::List>()) {
        std::vector<std::string> items;
        for (const Value& item : value.list()) {
            items.push_back(to_string(item));
        }
        return fmt::format("[{}]", join(items, ","));
    }
    if (value.is<std::string>()) {
        return fmt::format("\"{}\"", value.word());
    }
    if (value.is<bool>()) {
        return value.flag() ? "true" : "false";
    }
    if (value.is<Index>()) {
        return std::to_string(value.integer());
    }
    return value.is_null() ? "null" : fmt::format("{}", value.number());
}

} // namespace gradcheck
