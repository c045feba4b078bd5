#pragma once

#include "base/array/body.hpp"

#include <atomic>
#include <mutex>

namespace gradcheck {

/// Consecutive positions of a tensor, which are converted when an operation first needs them. A
/// kernel that works block by block thus never holds a wide copy of a whole input.
class Deferred {
  public:
    Deferred(Tensor source, Index first, Body outline);

    /// An array of the tensor's elements from `first` on. A small one is read at once.
    static Array array(const Arithmetic& arithmetic, const Tensor& source, Index first,
                       const Shape& shape);

    /// The same for this one's elements.
    [[nodiscard]] Array window(Index first, const Shape& shape) const;

    const Body& read();
    [[nodiscard]] bool is_read() const { return read_; }

  private:
    Tensor source_;
    Index first_;
    Body body_;
    std::mutex mutex_;
    std::atomic<bool> read_ = false;
};

} // namespace gradcheck
