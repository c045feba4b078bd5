#pragma once

#include <gradcheck/tensor.hpp>

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace gradcheck {

/// An attribute's value: null, a flag, an integer, a number, a word, or a list of values.
/// Accessors throw std::bad_variant_access on another type.
class Value {
  public:
    using List = std::vector<Value>;
    using Variant = std::variant<std::monostate, bool, Index, double, std::string, List>;

    Value() = default;
    Value(bool flag) : held_(flag) {}
    template <std::integral T> Value(T integer) : held_(static_cast<Index>(integer)) {}
    Value(double number) : held_(number) {}
    Value(std::string word) : held_(std::move(word)) {}
    Value(const char* word) : held_(std::string(word)) {}
    Value(List list) : held_(std::move(list)) {}
    Value(const Shape& integers) : held_(List(integers.begin(), integers.end())) {}

    template <class T> [[nodiscard]] bool is() const { return std::holds_alternative<T>(held_); }
    [[nodiscard]] bool is_null() const { return is<std::monostate>(); }
    [[nodiscard]] const Variant& variant() const { return held_; }

    [[nodiscard]] bool flag() const { return std::get<bool>(held_); }
    [[nodiscard]] Index integer() const { return std::get<Index>(held_); }
    /// An integer is a number too.
    [[nodiscard]] double number() const;
    [[nodiscard]] const std::string& word() const { return std::get<std::string>(held_); }
    [[nodiscard]] const List& list() const { return std::get<List>(held_); }
    /// One integer, or the integers of nested lists in reading order.
    [[nodiscard]] Shape integers() const;

    bool operator==(const Value& other) const;

  private:
    Variant held_;
};

/// As compact JSON would spell it, for messages.
std::string to_string(const Value& value);

using Attrs = std::map<std::string, Value, std::less<>>;

} // namespace gradcheck
