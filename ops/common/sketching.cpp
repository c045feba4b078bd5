#include "ops/common/sketching.hpp"

#include <algorithm>
#include <numeric>

namespace gradcheck {

std::size_t Sketch::rank(std::size_t least, std::size_t most) {
    const auto rank = one_of<std::size_t>({2, 1, 1, 1, 2, 3, 3, 3, 3, 4, 4, 4, 0, 5, 6, 8});
    return std::clamp(rank, least, most);
}

Shape Sketch::sizes(std::size_t rank, Index least) {
    Shape shape(rank);
    std::generate(shape.begin(), shape.end(), [&] { return size(least); });
    return shape;
}

std::size_t some_axis(Sketch& sketch, std::size_t rank) {
    return rank == 0 ? 0 : rank - 1 - sketch.choice(static_cast<Index>(rank));
}

Index spelled(Sketch& sketch, std::size_t axis, std::size_t rank) {
    return static_cast<Index>(axis) - (sketch.flag() ? static_cast<Index>(rank) : 0);
}

Shape shuffled_axes(Sketch& sketch, std::size_t rank) {
    Shape axes(rank);
    std::iota(axes.rbegin(), axes.rend(), 0);
    for (std::size_t i = 0; i + 1 < rank; ++i) {
        std::swap(axes[i], axes[i + sketch.choice(static_cast<Index>(rank - i))]);
    }
    return axes;
}

Shape broadcastable(Sketch& sketch, Shape shape) {
    if (sketch.flag()) {
        shape.erase(shape.begin(), shape.begin() + sketch.choice(std::ssize(shape) + 1));
    }
    for (Index& size : shape) {
        size = sketch.flag() ? 1 : size;
    }
    return shape;
}

Shape per_axis(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options) {
    Shape values(axes, sketch.one_of(options));
    if (sketch.flag()) {
        std::generate(values.begin(), values.end(), [&] { return sketch.one_of(options); });
    }
    return values;
}

Shape joined(Shape first, const Shape& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Shape window_sizes(Sketch& sketch, std::size_t axes, std::initializer_list<Index> options) {
    return sketch.choice(6) == 5 ? sketch.sizes(axes, 1) : per_axis(sketch, axes, options);
}

Recipe lanewise_recipe(bool scores) {
    return [scores](Sketch& sketch) {
        const std::size_t rank = sketch.rank(1);
        const std::size_t axis = some_axis(sketch, rank);
        sketch.input("x", sketch.sizes(rank),
                     Values{.nan = true,
                            .score_axis = scores ? std::optional(axis) : std::nullopt,
                            .exponent = scores});
        sketch.attribute("axis", spelled(sketch, axis, rank));
    };
}

} // namespace gradcheck
