#pragma once

#include <gradcheck/tensor.hpp>

#include <iosfwd>

// NumPy's file format, as numpy.lib.format describes it.

namespace gradcheck::spec {

/// Takes either byte order and either axis order. Integers come as int32 or int64, and 2-byte void
/// as bf16; so does uint16, unless `uint16_is_integer`. Throws Error with the cause alone.
Tensor read_npy(std::istream& stream, bool uint16_is_integer = false);

/// NumPy has no bf16, so that is written as float32 values.
void write_npy(std::ostream& stream, const Tensor& tensor);

} // namespace gradcheck::spec
