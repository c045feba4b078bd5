#pragma once

#include "checker/data/resize.hpp"

namespace gradcheck::exploring {

/// The case with one extent changed, and with as few others changed in proportion as the op's rules
/// need: the same size in another operand, or a multiple of it. None if no such change is allowed.
std::optional<Case> with_dimension(const Case& spec, std::size_t extent, Index value,
                                   bool keep_last = false);

} // namespace gradcheck::exploring
