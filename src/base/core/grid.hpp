#pragma once

#include <gradcheck/tensor.hpp>

namespace gradcheck {

/// Calls visit(point) for the points of `grid` in row-major order, until it returns false. A
/// coordinate of `fixed` that is not negative pins its axis. Returns whether it reached the end.
template <class Visit> bool visit_grid(const Shape& grid, Shape fixed, const Visit& visit) {
    if (element_count(grid) == 0) {
        return true;
    }
    fixed.resize(grid.size(), -1);
    Shape point;
    for (const Index coordinate : fixed) {
        point.push_back(coordinate < 0 ? 0 : coordinate);
    }
    while (visit(point)) {
        std::size_t axis = grid.size();
        for (; axis > 0; --axis) {
            if (fixed[axis - 1] < 0) {
                if (++point[axis - 1] < grid[axis - 1]) {
                    break;
                }
                point[axis - 1] = 0;
            }
        }
        if (axis == 0) {
            return true;
        }
    }
    return false;
}

/// Calls visit(point) for every point of `grid`.
template <class Visit> void for_each_point(const Shape& grid, const Visit& visit) {
    visit_grid(grid, {}, [&](const Shape& point) {
        visit(point);
        return true;
    });
}

} // namespace gradcheck
