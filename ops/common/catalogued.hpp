#pragma once

#include <gradcheck/op.hpp>
#include <gradcheck/recipe.hpp>

namespace gradcheck {

/// Adds an op to the catalogue, and gives it the recipe by which `explore` makes its cases.
void register_op(std::shared_ptr<const Op> op, const Recipe& recipe);

/// The last line of an op's file: registers a `T` and its recipe when the program starts.
template <class T> struct Catalogued {
    explicit Catalogued(const Recipe& recipe) { register_op(std::make_shared<const T>(), recipe); }

    template <class Description> Catalogued(const Description& description, const Recipe& recipe) {
        register_op(std::make_shared<const T>(description), recipe);
    }
};

/// Empty if the op has none.
Recipe find_recipe(const std::string& op);

} // namespace gradcheck
