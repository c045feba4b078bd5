#pragma once

#include <gradcheck/dtype.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gradcheck {

using Index = std::int64_t;
using Shape = std::vector<Index>;

inline constexpr std::size_t max_rank = 8;

Index element_count(std::span<const Index> shape);

/// Row-major strides, in elements.
Shape contiguous_strides(const Shape& shape);

/// The coordinates of a row-major position, and the reverse.
Shape unravel(Index position, const Shape& shape);
Index ravel(const Shape& coordinates, const Shape& shape);

/// "[2, 3]".
std::string to_string(const Shape& shape);

/// A typed, strided view of shared host memory. Copies of a Tensor share its elements.
class Tensor {
  public:
    /// An absent tensor: an unwanted gradient, or an output that a device leaves out.
    Tensor() = default;

    /// Contiguous and uninitialised.
    Tensor(DType dtype, Shape shape);

    /// A view of `storage`, a contiguous tensor. Strides and offset count elements.
    Tensor(const Tensor& storage, Shape shape, Shape strides, Index offset);

    /// Contiguous, in memory that the caller provides.
    Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> memory);

    static Tensor filled(DType dtype, Shape shape, double value);

    /// Row-major `values`, each rounded to the dtype.
    static Tensor from_values(DType dtype, Shape shape, std::span<const double> values);

    explicit operator bool() const { return memory_ != nullptr; }
    [[nodiscard]] DType dtype() const { return dtype_; }
    [[nodiscard]] const Shape& shape() const { return shape_; }
    [[nodiscard]] const Shape& strides() const { return strides_; }
    [[nodiscard]] Index size() const { return element_count(shape_); }
    [[nodiscard]] bool is_contiguous() const;

    /// The element at coordinates (0, ..., 0).
    [[nodiscard]] std::byte* data() const;

    /// The whole allocation, with any guards and gaps, as one axis; and where `data()` lies in it.
    [[nodiscard]] Tensor storage() const;
    [[nodiscard]] Index offset() const { return offset_; }

    /// Elements by row-major position, whatever the strides. Writing rounds to the dtype.
    [[nodiscard]] double at(Index position) const;
    void set(Index position, double value) const;
    void read(Index first, std::span<double> values) const;
    void write(Index first, std::span<const double> values) const;
    [[nodiscard]] std::vector<double> values() const;

    /// Copies the bits of a tensor of the same dtype and shape. Either may be strided.
    void copy_from(const Tensor& source) const;

    /// A contiguous copy.
    [[nodiscard]] Tensor clone() const;

    /// This tensor if it is contiguous, else a copy that is.
    [[nodiscard]] Tensor contiguous() const;

    /// A contiguous copy, rounded to `dtype`.
    [[nodiscard]] Tensor to(DType dtype) const;

  private:
    [[nodiscard]] std::byte* address(Index position) const;

    DType dtype_ = DType::fp64;
    Shape shape_;
    Shape strides_;
    Index offset_ = 0;
    Index capacity_ = 0;
    std::shared_ptr<std::byte> memory_;
};

using Tensors = std::vector<Tensor>;

} // namespace gradcheck
