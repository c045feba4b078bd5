#pragma once

#include <gradcheck/tensor.hpp>

#include <iosfwd>
#include <optional>
#include <string>

// NumPy's file format, as numpy.lib.format describes it.

namespace gradcheck::spec {

/// Takes either byte order and either axis order. Integers come as int32 or int64. `wanted`, the
/// tensor's dtype, settles what the file leaves open: uint16 is bf16 unless integers are wanted,
/// and uint8 and 1-byte void are the fp8 format that is wanted. Throws Error with the cause alone.
Tensor read_npy(std::istream& stream, std::optional<DType> wanted = {});

/// An integer dtype of NumPy's.
struct NpyIntegers {
    std::string name; ///< "int16".
    int bits = 0;
};

/// From the header of a file that `read_npy` takes. None if it holds no integers.
std::optional<NpyIntegers> npy_integers(std::istream& stream);

/// NumPy has no bf16, so that is written as float32 values. fp8 is written as 1-byte void, as
/// ml_dtypes writes e4m3; the "f1" that it writes for e5m2 is read, but NumPy cannot load that.
void write_npy(std::ostream& stream, const Tensor& tensor);

} // namespace gradcheck::spec
