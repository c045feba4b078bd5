#pragma once

#include <gradcheck/op.hpp>
#include <gradcheck/recipe.hpp>

namespace gradcheck {

// What the ops share that follow a tensor of indices along one axis of x.

inline const Port index_port{"index", Port::Type::integer};
inline const Attribute index_axis{"axis", Attribute::Type::integer, 0,
                                  "The axis that `index` counts along."};

/// `index` has the rank of `other`, and fits inside it on every axis but `spared`.
void require_index_within(const Call& call, const std::string& other, Index spared);

/// The rules that `x`, `index` and `axis` share.
void resolve_index(Call& call);

/// For definitions: the element of x that the index at `at` names.
Index indexed(const Call& call, Shape at, Terms& terms);

/// For kernels: the row-major position, in a tensor of `shape`, of each element of a box at its
/// origin. If there are `indices`, they stand for the coordinates on `axis`.
std::vector<Index> positions_in(const Shape& shape, const Shape& box, Index axis = -1,
                                const std::vector<Index>& indices = {});

/// For kernels: the element of x that each index names.
std::vector<Index> indexed_positions(const Call& call, const Named& in);

/// For recipes: an `x`, an `index` and an `axis`. Returns the shape of `index`.
Shape sketch_indexing(Sketch& sketch);

inline Array flat(const Array& a) { return reshape(a, {a.size()}); }

} // namespace gradcheck
