#pragma once

#include "base/core/random.hpp"

#include <algorithm>
#include <array>
#include <string>

/// Replaces one value, by an awkward one or by another from the same text. That mostly keeps the
/// syntax, and so reaches the checks behind it.
inline std::string damaged(std::string text, std::uint64_t stream) {
    // clang-format off
    constexpr std::array awkward{
        "0", "-1", "1", "2", "9", "1.5", "-0.0", "1e308", "5e-324", "65536", "2147483647",
        "4294967296", "4611686018427387904", "9223372036854775807", "-9223372036854775808",
        "18446744073709551615", "[]", "{}", "[[1]]", "null", "true", "false", "\"\"", "\"x\"",
        "\"nan\"", "\"-inf\"", "\"\\u0000\""};
    // clang-format on
    const auto some_value = [&](int draw) {
        const std::size_t from = gradcheck::random_bits(stream, draw) % (text.size() + 1);
        const std::size_t start = text.find_first_of(":[(,", from) + 1;
        return std::pair{start, std::min(text.find_first_of(",])}", start), text.size()) - start};
    };
    const auto [start, length] = some_value(0);
    const auto [other_start, other_length] = some_value(1);
    const std::size_t choice = gradcheck::random_bits(stream, 2) % (awkward.size() + 5);
    const std::string value =
        choice < awkward.size() ? awkward.at(choice) : text.substr(other_start, other_length);
    return text.replace(start, length, value);
}
