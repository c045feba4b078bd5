#pragma once

#include <gradcheck/call.hpp>
#include <gradcheck/recipe.hpp>

namespace gradcheck {

/// The usual data of an op with a pole at 0. From 2^-4 on, the steepest second derivative, rsqrt's
/// 0.75 x^-2.5, is at most 768, which every dtype holds.
inline constexpr Domain above_zero{0.0625, 1};

// The values that `explore` may give an input.
inline const Values finite_value{.nan = true};
inline const Values positive_value{.least = 0, .zero = false, .corners = {1}, .nan = true};
inline const Values any_exponent{.huge = true, .nan = true, .infinity = true, .exponent = true};
/// For an op that multiplies x by something that vanishes at one end, so that an infinity has no
/// agreed result.
inline const Values finite_exponent{.nan = true, .exponent = true};
/// Some 1,600 periods either way, which is enough to show a poor reduction of the argument.
inline const Values angle{.least = -1e4, .most = 1e4, .nan = true};

} // namespace gradcheck
