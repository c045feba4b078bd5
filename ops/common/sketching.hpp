#pragma once

#include <gradcheck/recipe.hpp>

namespace gradcheck {

// Pieces that several recipes share. A recipe asks for one choice to a statement, since compilers
// differ in the order in which they evaluate arguments.

/// For an input that is only copied, compared or added.
inline const Values any_value{.huge = true, .nan = true, .infinity = true};

/// Plainly the last.
std::size_t some_axis(Sketch& sketch, std::size_t rank);

/// The axis counted from either end.
Index spelled(Sketch& sketch, std::size_t axis, std::size_t rank);

/// All the axes in some order, plainly from the last to the first.
Shape shuffled_axes(Sketch& sketch, std::size_t rank);

/// A shape that broadcasts to `shape`, plainly itself.
Shape broadcastable(Sketch& sketch, Shape shape);

/// Plainly the same on every axis.
Shape per_axis(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options);

Shape joined(Shape first, const Shape& second);

/// A window's size, now and then free, so that its taps can make a long sum.
Shape window_sizes(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options);

/// An `x` and an `axis`, for an op that works on each lane along it. With `scores`, the op takes
/// the softmax of a lane.
Recipe lanewise_recipe(bool scores);

} // namespace gradcheck
