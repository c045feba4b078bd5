// Evaluation block by block, so that temporaries stay in cache.

#include "base/array/blocks.hpp"

#include "base/array/deferred.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace gradcheck {
namespace {

/// Joins the blocks of one result of `by_rows` as they arrive, in any order.
class Assembly {
  public:
    void put(const Array& block, Index first_row, Index block_rows, Index rows) {
        if (!block) {
            return;
        }
        const Body& part = block.body();
        const Index row_bytes = part.size / block_rows * static_cast<Index>(part.width());
        const Place place{first_row * row_bytes, block_rows * row_bytes};
        claim(part, rows, place);
        for (const auto plane : Body::planes) {
            if (part.*plane) {
                std::memcpy((whole_.*plane).get() + place.first, (part.*plane).get(), place.bytes);
            }
        }
    }

    /// A plane that only some blocks have is zero in the others.
    Array take() {
        for (std::size_t i = 0; i < Body::planes.size(); ++i) {
            if (std::byte* plane = (whole_.*Body::planes[i]).get()) {
                std::ranges::sort(written_[i], {}, &Place::first);
                written_[i].push_back({whole_.size * static_cast<Index>(whole_.width()), 0});
                Index end = 0;
                for (const Place& place : written_[i]) {
                    std::memset(plane + end, 0, place.first - end);
                    end = place.first + place.bytes;
                }
            }
        }
        whole_.lineage = lineage_;
        return whole_.value ? finish(std::move(whole_)) : Array();
    }

  private:
    struct Place {
        Index first;
        Index bytes;
    };

    void claim(const Body& part, Index rows, Place place) {
        const std::scoped_lock lock(mutex_);
        lineage_ = stacked(lineage_, part.lineage);
        if (whole_.arithmetic == nullptr) {
            whole_ = {part.arithmetic, part.shape};
            whole_.shape[0] = rows;
            whole_.size = element_count(whole_.shape);
        }
        for (std::size_t i = 0; i < Body::planes.size(); ++i) {
            if (const auto plane = Body::planes[i]; part.*plane) {
                if (!(whole_.*plane)) {
                    whole_.*plane = allocate(whole_.size * whole_.width());
                }
                written_[i].push_back(place);
            }
        }
    }

    std::mutex mutex_;
    Body whole_;
    Lineage lineage_;
    std::array<std::vector<Place>, Body::planes.size()> written_;
};

Arrays rows_of(const Arrays& operands, Index begin, Index end) {
    Arrays blocks;
    for (const Array& operand : operands) {
        const bool shared = operand && operand.shape()[0] == 1;
        blocks.push_back(shared ? operand : slice(operand, 0, begin, end - begin));
    }
    return blocks;
}

Index rows_per_block(const Arrays& operands) {
    constexpr Index block_elements = 8192;
    const Index rows = operands[0].shape()[0];
    Index largest = 1;
    for (const Array& operand : operands) {
        largest = std::max(largest, operand && operand.shape()[0] == rows ? operand.size() : 0);
    }
    return std::max<Index>(1, block_elements * rows / largest);
}

Array by_rows_at_once(const Call& call, const Arrays& operands, const BlockFormula& formula) {
    return by_rows(operands, [&](const Arrays& block) { return Arrays{formula(call, block)}; })[0];
}

} // namespace

Arrays by_rows(const Arrays& operands, const std::function<Arrays(const Arrays&)>& body) {
    const Index rows = operands[0].shape()[0];
    const Index block_rows = rows_per_block(operands);
    if (rows <= block_rows) {
        return body(operands);
    }
    std::vector<Assembly> assemblies;
    std::once_flag sized;
    parallel_ranges(rows, block_rows, [&](Index begin, Index end) {
        const Arrays blocks = body(rows_of(operands, begin, end));
        std::call_once(sized, [&] { assemblies = std::vector<Assembly>(blocks.size()); });
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            assemblies[i].put(blocks[i], begin, end - begin, rows);
        }
    });
    Arrays results;
    for (Assembly& assembly : assemblies) {
        results.push_back(assembly.take());
    }
    return results;
}

bool would_defer(const Arrays& operands) {
    // A smaller result stays in the last cache anyway.
    constexpr Index fewest_elements = Index{1} << 19U;
    const Array& first = operands[0];
    if (first.size() < fewest_elements || first.size(0) == 1) {
        return false;
    }
    const Deferred* unread = Body::unread(first);
    return (unread != nullptr ? unread->arithmetic() : *first.body().arithmetic).defers;
}

Array by_rows_when_read(const Call& call, const Arrays& operands, const BlockFormula& formula) {
    const Array first_row =
        would_defer(operands) ? formula(call, rows_of(operands, 0, 1)) : Array();
    if (!first_row || first_row.size() == 0) {
        return by_rows_at_once(call, operands, formula);
    }
    const Index row = first_row.size();
    const auto fill = [call, operands, formula, row](Index first, Body& body) {
        // A single element is read to be confirmed or reported, so it comes from its block of the
        // whole. Alone it would miss a fault of that block, and `saved` would see a constant.
        const Index step = body.size == 1 ? rows_per_block(operands) : 1;
        const Index begin = first / row / step * step;
        const Index last = (first + body.size - 1) / row;
        const Index end = std::min((last / step + 1) * step, operands[0].size(0));
        const Array rows = by_rows_at_once(call, rows_of(operands, begin, end), formula);
        body = reshape(part_of(rows, first - begin * row, body.size), body.shape).body();
    };
    Shape shape = first_row.shape();
    shape[0] = operands[0].size(0);
    return Deferred::array(*first_row.body().arithmetic,
                           std::make_shared<const Deferred::Source>(Deferred::Source{fill, row}), 0,
                           shape);
}

} // namespace gradcheck
