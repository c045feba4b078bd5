#pragma once

#include <gradcheck/recipe.hpp>

namespace gradcheck {

/// An `x` of any shape, and one of the `settings` of a number, plainly the first.
Recipe unary_recipe(const Values& values, const char* attribute = nullptr,
                    const std::vector<double>& settings = {});

/// An `a` and a `b` that broadcast together.
Recipe binary_recipe(const Values& a, const Values& b);

} // namespace gradcheck
