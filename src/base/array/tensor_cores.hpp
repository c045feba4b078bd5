#pragma once

#include "base/array/gemm.hpp"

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

struct TensorCoreStep {
    int terms = 0;         ///< L; 0 if the GPU has no such step.
    int fraction_bits = 0; ///< F.
};

struct Gpu {
    std::string_view name;
    TensorCoreStep fp16;
    TensorCoreStep bf16;
    TensorCoreStep tf32;
    TensorCoreStep fp8;

    /// For operands of this dtype. fp32 stands for TF32.
    [[nodiscard]] TensorCoreStep step(DType operands) const;
};

/// The B200 has fp8 too, but no published model of it matches the hardware.
inline constexpr std::array<Gpu, 5> gpus{{
    {"v100", {4, 23}, {}, {}, {}},
    {"a100", {8, 24}, {8, 24}, {4, 24}, {}},
    {"ada", {8, 24}, {8, 24}, {4, 24}, {16, 13}},
    {"h100", {16, 25}, {16, 25}, {8, 25}, {32, 13}},
    {"b200", {16, 25}, {16, 25}, {8, 25}, {}},
}};

std::vector<std::string> gpu_names();

/// In any letter case. Throws Error, which lists the names.
const Gpu& gpu_named(std::string_view name);

/// A GPU's tensor cores, set for the dtypes of two operands.
struct TensorCores {
    /// Throws Error if the GPU cannot multiply those.
    TensorCores(const Gpu& gpu, DType left, DType right);

    TensorCoreStep step;
    std::array<DType, 2> operands;
};

/// c = a b + c on one thread. `a` and `b` hold values of the operands' dtypes.
void multiply_add(const TensorCores& cores, const Gemm<float>& gemm);

/// a @ b + c in fp32, for a [..., m, k] and b [..., k, n]. The leading axes broadcast, and so does
/// `c`, which may be absent. Throws Error for dtypes or shapes that do not fit.
Tensor tensor_core_matmul(const Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& c);

} // namespace gradcheck
