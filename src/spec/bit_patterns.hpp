#pragma once

#include "spec/npy.hpp"

// NumPy has no bf16, so people save a tensor's bits as integers. Read as values, those would fail a
// right kernel, or feed it data that nobody meant.

namespace gradcheck::spec {

/// What the integers of a .npy file would be if they were the bits of floats of their width.
enum class AsBits : std::uint8_t {
    absurd,   ///< Only zeros, subnormals, NaN and the like; or no float has that width.
    possible, ///< Nothing tells.
    likely,   ///< Nearly all are floats of ordinary size, and would be odd integers.
};

AsBits as_bits(const NpyIntegers& stored, const Tensor& integers);

} // namespace gradcheck::spec
