#pragma once

#include <gradcheck/tensor.hpp>

#include <algorithm>

// Indexing for definitions. The analytic kernels do their own.

namespace gradcheck {

/// A tensor as lanes: the elements of one lane differ only on the given axes.
class Lanes {
  public:
    Lanes(const Shape& shape, const Shape& axes)
        : shape_(shape), across_(shape), along_(shape.size(), 1) {
        for (const Index axis : axes) {
            if (!shape.empty()) {
                std::swap(across_[axis], along_[axis]);
            }
        }
    }

    [[nodiscard]] Index count() const { return element_count(across_); }
    [[nodiscard]] Index length() const { return element_count(along_); }

    /// Of element `step` of a lane.
    [[nodiscard]] Index position(Index lane, Index step) const {
        Index position = 0;
        Index stride = 1;
        for (std::size_t axis = shape_.size(); axis-- > 0;) {
            position += (lane % across_[axis] + step % along_[axis]) * stride;
            lane /= across_[axis];
            step /= along_[axis];
            stride *= shape_[axis];
        }
        return position;
    }

    [[nodiscard]] Index lane_of(Index position) const { return part(position, across_); }
    [[nodiscard]] Index step_of(Index position) const { return part(position, along_); }

  private:
    [[nodiscard]] Index part(Index position, const Shape& sizes) const {
        Shape coordinates = unravel(position, shape_);
        for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
            coordinates[axis] %= sizes[axis];
        }
        return ravel(coordinates, sizes);
    }

    Shape shape_;
    Shape across_;
    Shape along_;
};

/// The element of a tensor of `shape` that broadcasting puts at `coordinates`.
inline Index broadcast_source(const Shape& coordinates, const Shape& shape) {
    Shape own(coordinates.end() - std::ssize(shape), coordinates.end());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        own[axis] = shape[axis] == 1 ? 0 : own[axis];
    }
    return ravel(own, shape);
}

/// The coordinates, among `rank`, at which broadcasting puts an element: negative for any.
inline Shape broadcast_targets(Index position, const Shape& shape, std::size_t rank) {
    Shape coordinates = unravel(position, shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        coordinates[axis] = shape[axis] == 1 ? -1 : coordinates[axis];
    }
    coordinates.insert(coordinates.begin(), rank - shape.size(), -1);
    return coordinates;
}

} // namespace gradcheck
