#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/op.hpp>

namespace gradcheck {

/// A tensor offered to an op's port.
struct Argument {
    Operand operand;
    const TensorSpec* spec = nullptr; ///< Null for a value inside a graph.
    std::size_t value = 0;            ///< Its number in a graph.
};

/// Matches `arguments` and `attrs` to the op's declarations, applies its rules, and marks the
/// outputs that have derivatives. It leaves `arguments` in the order of the call's inputs.
Call bind_op(const std::shared_ptr<const Op>& op, DType dtype, int order,
             std::vector<Argument>& arguments, Attrs attrs);

/// Checks names and types, fills in defaults, and spells numbers and words in their normal form.
Attrs typed_attributes(const OpInfo& info, const Attrs& given);

/// "x", or "x[1]" for a member of a list.
std::string member_name(const std::string& port, bool in_list, std::size_t position);

/// Throws if a tensor has more axes or elements than any can.
void require_within_limits(const Operand& operand, const std::string& key);

} // namespace gradcheck
