#pragma once

#include "ops/common/lanes.hpp"

#include <gradcheck/recipe.hpp>
#include <gradcheck/rules.hpp>

namespace gradcheck {

OpInfo reduction_info(const char* name, const char* summary, bool multilinear = false);

/// The shape of x with size 1 on the reduced axes.
Shape kept_shape(const Call& call);

void resolve_reduction(Call& call);

/// Lane i of x reduces to element i of y.
Lanes reduced_lanes(const Call& call);

/// For recipes: an `x` and its `axis`, each reduced axis with at least `least` entries. With
/// `scores`, the op takes the softmax of a lane.
void sketch_reduction(Sketch& sketch, Index least, Values values, bool scores = false);

} // namespace gradcheck
