#pragma once

#include <gradcheck/tensor.hpp>

#include <iosfwd>
#include <optional>
#include <string>

// NumPy's file format, as numpy.lib.format describes it.

namespace gradcheck::spec {

/// Takes either byte order and either axis order. Integers come as int32 or int64, and 2-byte void
/// as bf16; so does uint16, unless `uint16_is_integer`. Throws Error with the cause alone.
Tensor read_npy(std::istream& stream, bool uint16_is_integer = false);

/// An integer dtype of NumPy's.
struct NpyIntegers {
    std::string name; ///< "int16".
    int bits = 0;
};

/// From the header of a file that `read_npy` takes. None if it holds no integers.
std::optional<NpyIntegers> npy_integers(std::istream& stream);

/// NumPy has no bf16, so that is written as float32 values.
void write_npy(std::ostream& stream, const Tensor& tensor);

} // namespace gradcheck::spec
