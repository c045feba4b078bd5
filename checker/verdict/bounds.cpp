#include "checker/verdict/bounds.hpp"

#include "base/array/blocks.hpp"
#include "base/core/parallel.hpp"

#include <numeric>

namespace gradcheck {

TensorBounds::TensorBounds(Find find, Index size, Index row)
    : later_(std::make_shared<Later>(Later{std::move(find), size, row})) {}

void TensorBounds::hold() const {
    if (later_ && !later_->whole) {
        later_->whole = later_->find(0, later_->size);
    }
}

const Bounds& TensorBounds::operator*() const {
    hold();
    return later_ ? later_->whole.value() : held_;
}

Bounds TensorBounds::part(Index first, Index count) const {
    if (later_ && !later_->whole) {
        return later_->find(first, count);
    }
    Bounds some = **this;
    for (auto* plane : {&some.value, &some.low, &some.worst, &some.variance, &some.slack}) {
        *plane = plane->empty() ? *plane : plane->subspan(first, count);
    }
    return some;
}

Index TensorBounds::elements_of_part(Index width) const {
    return part_size(std::lcm(width, later_ ? later_->row : 1));
}

Index TensorBounds::parts(Index size, Index width) const {
    const Index each = elements_of_part(width);
    return (size + each - 1) / each;
}

void TensorBounds::scan(Index size, Index width, const Visit& visit) const {
    const Index each = elements_of_part(width);
    std::vector<Lineage> lineages(later_ && !later_->whole ? parts(size, width) : 0);
    parallel_ranges(size, each, [&](Index begin, Index end) {
        const Bounds some = part(begin, end - begin);
        if (!lineages.empty()) {
            lineages[begin / each] = some.lineage;
        }
        visit(begin / each, begin, end - begin, some);
    });
    if (!lineages.empty()) {
        later_->lineage = std::accumulate(lineages.begin(), lineages.end(), Lineage{}, stacked);
    }
}

const Lineage& TensorBounds::lineage() const {
    return later_ && later_->lineage ? *later_->lineage : (*this)->lineage;
}

} // namespace gradcheck
