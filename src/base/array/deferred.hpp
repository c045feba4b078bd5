#pragma once

#include "base/array/body.hpp"

#include <atomic>
#include <mutex>

namespace gradcheck {

/// Consecutive elements that are converted from a tensor, or computed, when an operation first
/// needs them. What works part by part thus never holds a wide copy of the whole.
class Deferred {
  public:
    struct Source {
        /// Gives `body` the planes and the lineage of its elements, which start at `first`.
        std::function<void(Index first, Body& body)> fill;
        /// So many elements are computed together. 0 if they are only converted.
        Index row = 0;
    };

    Deferred(std::shared_ptr<const Source> source, Index first, Body outline);

    /// A small one is read at once.
    static Array array(const Arithmetic& arithmetic, const Tensor& tensor);
    static Array array(const Arithmetic& arithmetic, std::shared_ptr<const Source> source,
                       Index first, const Shape& shape);

    /// The same for this one's elements.
    [[nodiscard]] Array window(Index first, const Shape& shape) const;

    const Body& read();
    [[nodiscard]] bool is_read() const { return read_; }
    [[nodiscard]] Index row() const { return source_->row; }
    [[nodiscard]] const Arithmetic& arithmetic() const { return *arithmetic_; }

  private:
    std::shared_ptr<const Source> source_;
    Index first_;
    const Arithmetic* arithmetic_; ///< Apart from `body_`, which another thread may be filling.
    Body body_;
    std::mutex mutex_;
    std::atomic<bool> read_ = false;
};

/// Source::row of an array that has yet to be computed; otherwise 0.
inline Index deferred_row(const Array& a) {
    const Deferred* unread = Body::unread(a);
    return unread != nullptr ? unread->row() : 0;
}

/// These elements as a vector, without reading the others.
inline Array part_of(const Array& a, Index first, Index count) {
    return slice(reshape(a, {a.size()}), 0, first, count);
}

} // namespace gradcheck
