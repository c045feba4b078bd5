#include "devices/cuda/small_kernels.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace gradcheck::cuda {
namespace {

using gpu::Job;
using gpu::Walk;

// The conversions from float round to nearest even.
#define KERNEL(name) template <class storage, class real> __global__ void name
#define FUNCTION __device__
#define GLOBAL
#define ITEM (static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x)
#define LOAD(p, i) static_cast<real>((p)[i])
#define STORE(p, i, value) ((p)[i] = static_cast<storage>(value))
#include "devices/gpu/kernels.h"

template <class Storage, class Real> void launch_as(const gpu::Launch& launch) {
    using Kernel = void (*)(const Storage*, const Storage*, Storage*, Job, Real, Real);
    // In the order of gpu::SmallKernel.
    const Kernel kernels[] = {gather_sum<Storage, Real>, draw_slopes<Storage, Real>,
                              multiply<Storage, Real>, leak<Storage, Real>};
    constexpr unsigned threads = 256;
    const auto blocks = static_cast<unsigned>((launch.job.kept.count + threads - 1) / threads);
    const auto buffer = [&](int i) { return static_cast<Storage*>(launch.buffers[i]); };
    kernels[static_cast<int>(launch.kernel)]<<<blocks, threads>>>(
        buffer(0), buffer(1), buffer(2), launch.job, static_cast<Real>(launch.low),
        static_cast<Real>(launch.high));
}

} // namespace

void launch_small_kernel(const gpu::Launch& launch, int dtype) {
    switch (dtype) {
    case GC_FP64: launch_as<double, double>(launch); break;
    case GC_FP32: launch_as<float, float>(launch); break;
    case GC_FP16: launch_as<__half, float>(launch); break;
    default: launch_as<__nv_bfloat16, float>(launch); break;
    }
}

} // namespace gradcheck::cuda
