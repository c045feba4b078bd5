#pragma once

#include "base/core/simd.hpp"

namespace gradcheck {

/// A tensor as rows along its last axis. Each element of a vector is a row.
class RowTasks {
  public:
    /// The most elements that are visited at once.
    static constexpr Index chunk = 2048;

    explicit RowTasks(const Shape& shape)
        : size_(element_count(shape)),
          width_(shape.size() < 2 ? 1 : std::max<Index>(shape.back(), 1)),
          pieces_((width_ + chunk - 1) / chunk) {}

    [[nodiscard]] Index width() const { return width_; }
    [[nodiscard]] Index rows() const { return size_ / width_; }
    /// A long row comes in this many pieces, which are numbered row by row.
    [[nodiscard]] Index pieces() const { return pieces_; }

    /// Calls visit(first element, count, first piece, piece length) in parallel, on runs of whole
    /// pieces of one length.
    template <class Visit> void run(const Visit& visit) const {
        const Index together = std::max<Index>(chunk / width_, 1);
        const Index runs = (rows() * pieces_ + together - 1) / together;
        parallel_ranges(runs, parallel_grain / chunk, [&](Index begin, Index end) {
            vectorized([&] {
                for (Index piece = begin * together; piece < end * together; piece += together) {
                    const Index column = piece % pieces_ * chunk;
                    const Index first = piece / pieces_ * width_ + column;
                    const Index length = std::min(chunk, width_ - column);
                    visit(first, std::min(length * together, size_ - first), piece, length);
                }
            });
        });
    }

  private:
    Index size_;
    Index width_;
    Index pieces_;
};

} // namespace gradcheck
