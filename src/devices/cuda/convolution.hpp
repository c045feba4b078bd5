#pragma once

#include "devices/kit/kit.hpp"

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>

namespace gradcheck::cuda {

using namespace kit;

void require(cudaError_t status);

/// The one that every gradient is computed by: GRADCHECK_CUDNN_ALGO picks it, and none stands in.
std::string gradient_algorithm();

using DeviceMemory = std::unique_ptr<void, cudaError_t (*)(void*)>;
DeviceMemory allocate_memory(std::size_t bytes);

/// cuDNN's three products for one geometry, on dense tensors that are all channels-first or all
/// channels-last in memory. Shapes are [batch, channels, space...], with 2 or 3 spatial axes.
/// Throws Refusal where cuDNN has no suitable algorithm.
class Convolution {
  public:
    struct Shapes {
        Dims x;
        Dims w;
        Dims y;
    };

    /// Pads both sides by `window.before`.
    Convolution(const Shapes& shapes, const Window& window, int dtype, bool allow_tf32);

    /// With `accumulate`, adds to y.
    void forward(const void* x, const void* w, void* y, bool accumulate) const;
    void add_bias(const void* bias, void* y) const;
    void backward_data(const void* gy, const void* w, void* gx) const;
    void backward_weights(const void* x, const void* gy, void* gw) const;

  private:
    template <class Handle>
    using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

    template <class Handle>
    static Owned<Handle> make(cudnnStatus_t (*create)(Handle*), cudnnStatus_t (*destroy)(Handle));
    [[nodiscard]] Owned<cudnnTensorDescriptor_t> describe(const Dims& shape) const;
    /// 1 or 0, as the type that cuDNN scales by.
    [[nodiscard]] const void* factor(bool one) const;

    cudnnDataType_t type_;
    cudnnTensorFormat_t format_;
    Owned<cudnnTensorDescriptor_t> x_;
    Owned<cudnnTensorDescriptor_t> y_;
    Owned<cudnnTensorDescriptor_t> bias_;
    Owned<cudnnFilterDescriptor_t> w_;
    Owned<cudnnConvolutionDescriptor_t> convolution_;
};

} // namespace gradcheck::cuda
