#pragma once

#include <gradcheck/policy.hpp>

#include <algorithm>
#include <array>

// The generations of NVIDIA's tensor cores. base/array/tensor_cores.hpp has their arithmetic.

namespace gradcheck {

inline constexpr int tf32_bits = 11;

constexpr bool allows_tf32(int operand_bits) {
    return operand_bits > 0 && operand_bits <= tf32_bits;
}

struct TensorCoreStep {
    int terms = 0;         ///< L; 0 if the GPU has no such step.
    int fraction_bits = 0; ///< F.
};

struct Gpu {
    TensorCores cores;
    std::string_view name;
    TensorCoreStep fp16;
    TensorCoreStep bf16;
    TensorCoreStep tf32;
    TensorCoreStep fp8;

    /// For operands of this dtype. fp32 stands for TF32.
    [[nodiscard]] constexpr TensorCoreStep step(DType operands) const {
        return operands == DType::fp16   ? fp16
               : operands == DType::bf16 ? bf16
               : operands == DType::fp32 ? tf32
               : is_fp8(operands)        ? fp8
                                         : TensorCoreStep{};
    }
};

/// The B200 has fp8 too, but no published model of it matches the hardware.
inline constexpr std::array<Gpu, 5> gpus{{
    {TensorCores::v100, "v100", {4, 23}, {}, {}, {}},
    {TensorCores::a100, "a100", {8, 24}, {8, 24}, {4, 24}, {}},
    {TensorCores::ada, "ada", {8, 24}, {8, 24}, {4, 24}, {16, 13}},
    {TensorCores::h100, "h100", {16, 25}, {16, 25}, {8, 25}, {32, 13}},
    {TensorCores::b200, "b200", {16, 25}, {16, 25}, {8, 25}, {}},
}};

/// No real GPU: it loses as much as any of them, in every dtype.
inline constexpr Gpu any_gpu{TensorCores::any_gpu, "any_gpu", {4, 23}, {4, 23}, {4, 23}, {16, 13}};

inline constexpr std::array every_tensor_cores{
    TensorCores::none, TensorCores::v100, TensorCores::a100,   TensorCores::ada,
    TensorCores::h100, TensorCores::b200, TensorCores::any_gpu};

/// `any_gpu` for cores that are no real GPU's.
constexpr const Gpu& gpu_with(TensorCores cores) {
    const auto* const found = std::ranges::find(gpus, cores, &Gpu::cores);
    return found == gpus.end() ? any_gpu : *found;
}

/// By CUDA's compute capability. Those that were never recorded get `any_gpu`.
constexpr const Gpu& gpu_of_capability(int major, int minor) {
    using enum TensorCores;
    return gpu_with(major == 7 && minor == 0    ? v100
                    : major == 8                ? (minor == 9 ? ada : a100)
                    : major == 9                ? h100
                    : major == 10 && minor == 0 ? b200
                                                : TensorCores::any_gpu);
}

} // namespace gradcheck
