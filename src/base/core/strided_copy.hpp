#pragma once

#include <gradcheck/tensor.hpp>

namespace gradcheck {

/// Copies elements of `width` bytes (1, 2, 4 or 8). Strides count elements, and may be negative or,
/// in the source, zero.
void strided_copy(std::size_t width, const Shape& shape, const std::byte* source,
                  const Shape& source_strides, std::byte* target, const Shape& target_strides);

/// Copies `count` elements of a tensor, from row-major position `first` on, to adjacent places.
void gather(const Tensor& source, Index first, Index count, std::byte* dense);

/// The reverse.
void scatter(const std::byte* dense, Index first, Index count, const Tensor& target);

} // namespace gradcheck
