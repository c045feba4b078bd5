#pragma once

#include <gradcheck/recipe.hpp>

#include <numeric>

// Pieces that several recipes share. A recipe asks for one choice to a statement, since compilers
// differ in the order in which they evaluate arguments.

namespace gradcheck::recipes {

/// For an input that is only copied, compared or added.
inline const Values any_value{.huge = true, .nan = true, .infinity = true};

/// Plainly the last.
inline std::size_t some_axis(Sketch& sketch, std::size_t rank) {
    return rank == 0 ? 0 : rank - 1 - sketch.choice(static_cast<Index>(rank));
}

/// The axis counted from either end.
inline Index spelled(Sketch& sketch, std::size_t axis, std::size_t rank) {
    return static_cast<Index>(axis) - (sketch.flag() ? static_cast<Index>(rank) : 0);
}

/// All the axes in some order, plainly from the last to the first.
inline Shape shuffled_axes(Sketch& sketch, std::size_t rank) {
    Shape axes(rank);
    std::iota(axes.rbegin(), axes.rend(), 0);
    for (std::size_t i = 0; i + 1 < rank; ++i) {
        std::swap(axes[i], axes[i + sketch.choice(static_cast<Index>(rank - i))]);
    }
    return axes;
}

/// A shape that broadcasts to `shape`, plainly itself.
inline Shape broadcastable(Sketch& sketch, Shape shape) {
    if (sketch.flag()) {
        shape.erase(shape.begin(), shape.begin() + sketch.choice(std::ssize(shape) + 1));
    }
    for (Index& size : shape) {
        size = sketch.flag() ? 1 : size;
    }
    return shape;
}

} // namespace gradcheck::recipes
