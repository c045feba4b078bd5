#pragma once

#include <gradcheck/op.hpp>

// For writing Op::resolve. Each check throws RuleError, and each attribute that is read here is
// stored back in its normal form.

namespace gradcheck {

[[noreturn]] void refuse_value(const Call& call, std::string_view attribute,
                               const std::string& expected);
[[noreturn]] void refuse_shape(const Call& call, std::string_view input,
                               const std::string& expected);

void require_rank(const Call& call, std::string_view input, std::size_t least,
                  std::size_t most = max_rank);

/// An absent optional input passes.
void require_shape(const Call& call, std::string_view input, const Shape& shape);

/// The shape to which all these inputs broadcast.
Shape broadcast_inputs(const Call& call, std::initializer_list<std::string_view> inputs);

/// A finite number from `least` to `most`.
double number_within(const Call& call, std::string_view attribute, double least,
                     double most = 1e308);

/// An axis of `rank`, made non-negative. A tensor of rank 0 takes 0 and -1.
Index resolve_axis(Call& call, std::string_view attribute, std::size_t rank);

/// Distinct axes, in the order given; every axis if the attribute is unset.
Shape resolve_axes(Call& call, std::string_view attribute, std::size_t rank);

/// One integer of at least `least` for each of `axes` axes.
Shape resolve_per_axis(Call& call, std::string_view attribute, std::size_t axes, Index least);

/// Before and after for each axis in turn, from 1, `axes` or 2 `axes` integers or from pairs.
Shape resolve_pairs(Call& call, std::string_view attribute, std::size_t axes, Index least = 0);

/// Adds `y`, or an output of another name.
Operand& add_output(Call& call, Shape shape, const std::string& name = "y");

} // namespace gradcheck
