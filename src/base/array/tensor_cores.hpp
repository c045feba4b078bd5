#pragma once

#include "base/array/gemm.hpp"
#include "base/core/gpus.hpp"

#include <array>
#include <string>
#include <string_view>
#include <vector>

// The arithmetic of NVIDIA's tensor cores, after Khattak and Mikaitis, "Accurate Models of NVIDIA
// Tensor Cores". A sum is a chain of steps d = c + (L exact products). In each:
//
// 1. E is the largest exponent of a term that is not zero. A product's is ea + eb, and a
//    subnormal's is the least of its format.
// 2. Each term, c too, is truncated to a multiple of 2^(E - F), and they are added exactly.
// 3. The sum is truncated to fp32, or to F fraction bits if those are fewer.

namespace gradcheck {

std::vector<std::string> gpu_names();

/// In any letter case. Throws Error, which lists the names.
const Gpu& gpu_named(std::string_view name);

/// A GPU's tensor cores, set for the dtypes of two operands.
struct TensorCoreUnit {
    /// Throws Error if the GPU cannot multiply those.
    TensorCoreUnit(const Gpu& gpu, DType left, DType right);

    TensorCoreStep step;
    std::array<DType, 2> operands;
};

/// c = a b + c on one thread. `a` and `b` hold values of the operands' dtypes.
void multiply_add(const TensorCoreUnit& cores, const Gemm<float>& gemm);

/// a @ b + c in fp32, for a [..., m, k] and b [..., k, n]. The leading axes broadcast, and so does
/// `c`, which may be absent. Throws Error for dtypes or shapes that do not fit.
Tensor tensor_core_matmul(const Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& c);

} // namespace gradcheck
