#include "reports/selection.hpp"

#include "base/core/random.hpp"

#include <algorithm>

namespace gradcheck::reports {
namespace {

/// Where the UTF-8 character after the one at `at` starts.
std::size_t next_character(std::string_view text, std::size_t at) {
    do {
        ++at;
    } while (at < text.size() && (static_cast<unsigned char>(text[at]) & 0xC0U) == 0x80U);
    return at;
}

template <class List, class Item> bool contains(const List& list, const Item& item) {
    return std::find(list.begin(), list.end(), item) != list.end();
}

} // namespace

bool Shard::holds(std::string_view case_id) const {
    return stable_hash(case_id) % static_cast<std::uint64_t>(count) + 1 ==
           static_cast<std::uint64_t>(index);
}

std::string to_string(const Shard& shard) {
    return std::to_string(shard.index) + "/" + std::to_string(shard.count);
}

bool Selection::takes_case(std::string_view id, std::span<const std::string> case_tags) const {
    const bool named = (filters.empty() && cases.empty()) || contains(cases, id) ||
                       std::any_of(filters.begin(), filters.end(),
                                   [&](const auto& filter) { return glob_matches(filter, id); });
    return named && (tags.empty() || std::any_of(tags.begin(), tags.end(), [&](const auto& tag) {
                         return contains(case_tags, tag);
                     }));
}

bool Selection::takes_dtype(std::optional<DType> dtype) const {
    return !dtype || dtypes.empty() || contains(dtypes, *dtype);
}

bool glob_matches(std::string_view pattern, std::string_view text) {
    // On a mismatch only the last star need take one more character, so the time is quadratic.
    std::size_t in_pattern = 0;
    std::size_t in_text = 0;
    std::optional<std::size_t> after_star;
    std::size_t star_end = 0;
    while (in_text < text.size()) {
        const bool more = in_pattern < pattern.size();
        if (more && pattern[in_pattern] == '*') {
            after_star = ++in_pattern;
            star_end = in_text;
        } else if (more && pattern[in_pattern] == '?') {
            ++in_pattern;
            in_text = next_character(text, in_text);
        } else if (more && pattern[in_pattern] == text[in_text]) {
            ++in_pattern;
            ++in_text;
        } else if (after_star) {
            in_pattern = *after_star;
            in_text = star_end = next_character(text, star_end);
        } else {
            return false;
        }
    }
    return pattern.find_first_not_of('*', in_pattern) == std::string_view::npos;
}

} // namespace gradcheck::reports
