#pragma once

#include <gradcheck/array.hpp>

namespace gradcheck {

/// The part of `array` that has this shape, and row-major element `first` as its corner.
struct Box {
    Array array;
    Shape shape;
    Index first = 0;
};

/// As `concat` of slices, but each element is copied once.
Array concat_boxes(const std::vector<Box>& boxes, Index axis);

} // namespace gradcheck
