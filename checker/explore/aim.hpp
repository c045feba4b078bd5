#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gradcheck::exploring {

/// What a generated case is meant to expose.
enum class Aim : std::uint8_t {
    attributes, ///< Small distinct sizes, with attributes crossed.
    subsets,    ///< Some of the optional inputs, and some of the gradients.
    layouts,    ///< Each operand in a layout of its own.
    tiles,      ///< Sizes at the edges of tiles.
    ones,       ///< Sizes of 1, crossed with layouts.
    saturation, ///< Past where exp overflows.
    zeros,
    long_sums, ///< Thousands of terms of one sign.
    offsets,   ///< A mean far above the deviation, or no deviation.
    ties,      ///< Equal values, and kinks with their neighbours.
    bulk,      ///< Enough outputs to show a bias.
    masks,
    magnitudes, ///< Squares that overflow or underflow.
    alignment,  ///< Sizes that suit vectors, at addresses that do not.
    empty,
    huge_sums, ///< More terms than fp16 can count.
    non_finite,
    repeats, ///< The shapes of the case before, with other attributes.
};

inline constexpr std::array<std::string_view, 18> aim_names{
    "attributes", "subsets",   "layouts", "tiles",     "ones",       "saturation",
    "zeros",      "long_sums", "offsets", "ties",      "bulk",       "masks",
    "magnitudes", "alignment", "empty",   "huge_sums", "non_finite", "repeats"};

inline std::string_view name(Aim aim) { return aim_names.at(static_cast<std::size_t>(aim)); }

} // namespace gradcheck::exploring
