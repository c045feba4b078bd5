#pragma once

#include <gradcheck/case.hpp>

#include <optional>

namespace gradcheck {

/// The case with some of its largest sizes cut, if the op's rules allow any such cut. Its
/// attributes stay, but for those that repeat a size; given tensors keep their first elements.
std::optional<Case> smaller_case(const Case& spec, DType dtype);

} // namespace gradcheck
