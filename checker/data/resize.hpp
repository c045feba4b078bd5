#pragma once

#include <gradcheck/case.hpp>

#include <optional>
#include <string>
#include <vector>

namespace gradcheck {

/// An integer of a case that may be a size: an input's axis, or a part of an attribute.
struct Extent {
    Index value = 0;
    bool is_attribute = false;
    std::string owner; ///< The operand or the attribute.
    std::size_t position = 0;
};

std::vector<Extent> extents_of(const Case& spec);

/// The case with other values for its extents, if the op's rules allow them. Given tensors keep
/// their first elements, or their last, and repeat them if they grow. Nothing stays recorded.
std::optional<Case> with_extents(Case spec, DType dtype, const std::vector<Extent>& extents,
                                 bool keep_last = false);

/// None if the case is refused.
std::optional<Call> try_resolve(const Case& spec, DType dtype);

/// Roughly what checking the call costs, in elements.
double work_of(const Call& call);

} // namespace gradcheck
