#pragma once

#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/row_tasks.hpp"

namespace gradcheck {

/// Consecutive rows of a tensor. Its bounds and tasks count from its own first element.
struct Part {
    Index first;
    Index count;
    Index of; ///< The tensor's size.
    ElementBounds bounds;
    RowTasks tasks;
};

/// summarise(part) of every part, found in parallel and joined in order by `add`.
template <class Summarise> auto over_parts(const Acceptable& tensor, const Summarise& summarise) {
    using Summary = std::invoke_result_t<Summarise, const Part&>;
    const Index size = element_count(tensor.slot.shape);
    const Index width = RowTasks(tensor.slot.shape).width();
    std::vector<Summary> summaries(std::max<Index>(tensor.bounds.parts(size, width), 1));
    tensor.bounds.scan(size, width, [&](Index n, Index first, Index count, const Bounds& bounds) {
        const Plane zeros = or_zeros(nullptr, count);
        summaries[n] = summarise(
            Part{first, count, size, {tensor, bounds, zeros}, RowTasks({count / width, width})});
    });
    for (std::size_t n = 1; n < summaries.size(); ++n) {
        summaries[0].add(std::exchange(summaries[n], {}));
    }
    return std::move(summaries[0]);
}

} // namespace gradcheck
