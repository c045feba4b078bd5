#include "checker/verdict/heat_map.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

HeatMap heat_map(const Shape& shape, const std::vector<bool>& failing, int column_axis) {
    constexpr Index most_cells = 32;
    const auto divide_up = [](Index a, Index b) { return (a + b - 1) / b; };
    const Index height = column_axis > 0 ? shape[column_axis - 1] : 1;
    const Index width = shape[column_axis];
    const Index inner = contiguous_strides(shape)[column_axis];
    HeatMap map{column_axis - 1, column_axis, divide_up(height, most_cells),
                divide_up(width, most_cells)};
    map.rows = divide_up(height, map.row_step);
    map.columns = divide_up(width, map.column_step);
    std::vector<double> failed(map.rows * map.columns);
    std::vector<double> all(failed.size());
    for (Index line = 0; line * inner < std::ssize(failing); ++line) {
        const Index cell =
            line / width % height / map.row_step * map.columns + line % width / map.column_step;
        failed[cell] += static_cast<double>(
            std::count(failing.begin() + line * inner, failing.begin() + (line + 1) * inner, true));
        all[cell] += static_cast<double>(inner);
    }
    for (std::size_t cell = 0; cell < failed.size(); ++cell) {
        map.failing.push_back(static_cast<float>(failed[cell] / all[cell]));
    }
    return map;
}

} // namespace

std::vector<HeatMap> heat_maps(const Shape& shape, const std::vector<bool>& failing) {
    const int rank = static_cast<int>(shape.size());
    std::vector<HeatMap> maps;
    if (rank > 0 && !failing.empty()) {
        maps.push_back(heat_map(shape, failing, rank - 1));
    }
    if (rank > 2 && !failing.empty()) {
        maps.push_back(heat_map(shape, failing, 1));
    }
    return maps;
}

} // namespace gradcheck
