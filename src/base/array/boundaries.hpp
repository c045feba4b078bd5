#pragma once

#include "base/array/arithmetic.hpp"

namespace gradcheck {

/// What becomes of the values that pass between the nodes of a graph, in one run of its kernels.
/// Every run of the same pass makes the same calls in the same order.
class Boundaries {
  public:
    virtual ~Boundaries() = default;

    /// What a node computes in, in its own pass. Null: what the graph does.
    [[nodiscard]] virtual const Arithmetic* arithmetic_of(std::size_t node, int pass) const = 0;

    /// A floating value that is read by a node, or by the sum of two gradients.
    virtual Array enter(const Array& a, DType dtype) = 0;

    /// A floating result, not yet stored. `converts`: it was made from values of another dtype.
    virtual Array leave(const Array& a, DType dtype, bool converts) = 0;
};

/// The same numbers and errors, for operations in another arithmetic of that kind of number.
Array under(const Arithmetic& arithmetic, const Array& a);

/// A number of a graph, which a device gets in this dtype. No tier rounds it any further.
Array number_in(const Array& like, double value, DType dtype);

/// Whether storing it in the dtype changes nothing, but for an overflow of fp8.
bool fits(const Array& a, DType dtype);

} // namespace gradcheck
