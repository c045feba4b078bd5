#pragma once

#include <gradcheck/dtype.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck::reports {

/// Part `index` of `count`, counted from 1.
struct Shard {
    int index = 1;
    int count = 1;

    [[nodiscard]] bool holds(std::string_view case_id) const;
    bool operator==(const Shard&) const = default;
};

/// "2/4".
std::string to_string(const Shard& shard);

/// What a run's flags narrow its specs to. An empty list leaves nothing out.
struct Selection {
    std::vector<std::string> filters;
    std::vector<std::string> cases; ///< Exact ids, which count as further filters.
    std::vector<std::string> tags;
    std::vector<DType> dtypes;
    int order = 2;

    [[nodiscard]] bool takes_case(std::string_view id,
                                  std::span<const std::string> case_tags) const;
    /// A result with no dtype is always taken.
    [[nodiscard]] bool takes_dtype(std::optional<DType> dtype) const;
    bool operator==(const Selection&) const = default;
};

/// Whether the whole text matches. Only `*` (any run of characters) and `?` (one) are special.
bool glob_matches(std::string_view pattern, std::string_view text);

} // namespace gradcheck::reports
