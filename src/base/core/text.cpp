#include "base/core/text.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace gradcheck {
namespace {

/// Edits that turn `a` into `b`; swapping neighbours is one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> older(b.size() + 1);
    std::vector<std::size_t> old(b.size() + 1);
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (std::size_t i = 1; i <= a.size(); ++i) {
        older.swap(old);
        old.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            row[j] =
                std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                row[j] = std::min(row[j], older[j - 2] + 1);
            }
        }
    }
    return row.back();
}

} // namespace

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return lower;
}

std::string join(std::span<const std::string> words, std::string_view separator) {
    std::string joined;
    for (const std::string& word : words) {
        joined.append(&word == words.data() ? "" : separator).append(word);
    }
    return joined;
}

std::string suggestion(std::string_view word, std::span<const std::string> known) {
    constexpr std::size_t longest_name = 64;
    const std::string typed = lower_case(word.substr(0, longest_name));
    const std::size_t allowed = std::max<std::size_t>(1, (typed.size() + 1) / 3);
    const std::string* nearest = nullptr;
    std::size_t least = allowed + 1;
    for (const std::string& candidate : known) {
        const std::string lower = lower_case(candidate.substr(0, longest_name));
        const bool prefix =
            !typed.empty() && (typed.starts_with(lower) || lower.starts_with(typed));
        const std::size_t distance =
            std::min(edit_distance(typed, lower), prefix ? allowed : least);
        if (distance < least) {
            least = distance;
            nearest = &candidate;
        }
    }
    return nearest == nullptr ? "" : "; did you mean '" + *nearest + "'?";
}

} // namespace gradcheck
