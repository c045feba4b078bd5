#include "devices/cuda/convolution.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

namespace gradcheck::cuda {
namespace {

void require_dnn(cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS) {
        return;
    }
    const std::string message = std::string("cuDNN: ") + cudnnGetErrorString(status);
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
        throw Refusal(message);
    }
    throw std::runtime_error(message);
}

cudnnHandle_t handle() {
    static const auto only = [] {
        cudnnHandle_t made = nullptr;
        require_dnn(cudnnCreate(&made));
        return made;
    }();
    return only;
}

std::vector<int> narrow(const Dims& dims) {
    if (std::any_of(dims.begin(), dims.end(), [](Index size) { return size > INT_MAX; })) {
        throw Refusal("cuDNN's sizes have 32 bits");
    }
    return {dims.begin(), dims.end()};
}

Dims bias_shape(const Dims& y) {
    Dims shape(y.size(), 1);
    shape[1] = y[1];
    return shape;
}

bool uses_atomics() {
    const char* const setting = std::getenv("GRADCHECK_CUDNN_ALGO");
    const std::string number = setting != nullptr ? setting : "1";
    if (number != "0" && number != "1") {
        throw std::runtime_error("GRADCHECK_CUDNN_ALGO must be 0 or 1, not '" + number + "'");
    }
    return number == "0";
}

std::string no_gradient_algorithm() {
    return "cuDNN refuses " + gradient_algorithm() +
           " for this gradient; GRADCHECK_CUDNN_ALGO=" + (uses_atomics() ? "1" : "0") +
           " picks the other direct algorithm";
}

/// Runs the first of the algorithms that cuDNN accepts. Each sums the products itself, with no FFT
/// or Winograd transform.
template <class Algorithm, class Size, class Run>
void run_first_of(std::initializer_list<Algorithm> algorithms, const std::string& refusal,
                  const Size& size, const Run& run) {
    for (const Algorithm algorithm : algorithms) {
        try {
            std::size_t bytes = 0;
            require_dnn(size(algorithm, &bytes));
            const DeviceMemory workspace = allocate_memory(bytes);
            require_dnn(run(algorithm, workspace.get(), bytes));
            require(cudaDeviceSynchronize());
            return;
        } catch (const Refusal&) {
            continue;
        }
    }
    throw Refusal(refusal);
}

} // namespace

std::string gradient_algorithm() { return uses_atomics() ? "ALGO_0 (atomics)" : "ALGO_1"; }

void require(cudaError_t status) {
    if (status != cudaSuccess) {
        throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
    }
}

DeviceMemory allocate_memory(std::size_t bytes) {
    void* memory = nullptr;
    require(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)));
    return {memory, cudaFree};
}

template <class Handle>
Convolution::Owned<Handle> Convolution::make(cudnnStatus_t (*create)(Handle*),
                                             cudnnStatus_t (*destroy)(Handle)) {
    Handle made = nullptr;
    require_dnn(create(&made));
    return {made, destroy};
}

Convolution::Convolution(const Shapes& shapes, const Window& window, int dtype, bool allow_tf32)
    : type_(
          std::array{CUDNN_DATA_DOUBLE, CUDNN_DATA_FLOAT, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16}.at(
              dtype)),
      format_(window.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW), x_(describe(shapes.x)),
      y_(describe(shapes.y)), bias_(describe(bias_shape(shapes.y))),
      w_(make(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
      convolution_(make(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
    const auto rank = static_cast<int>(shapes.w.size());
    require_dnn(
        cudnnSetFilterNdDescriptor(w_.get(), type_, format_, rank, narrow(shapes.w).data()));
    require_dnn(cudnnSetConvolutionNdDescriptor(
        convolution_.get(), rank - 2, narrow(window.before).data(), narrow(window.stride).data(),
        narrow(window.dilation).data(), CUDNN_CROSS_CORRELATION,
        dtype == GC_FP64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    require_dnn(cudnnSetConvolutionGroupCount(convolution_.get(), narrow({window.groups})[0]));
    // The default allows TF32. Only FMA_MATH forbids it.
    const cudnnMathType_t wide =
        allow_tf32 || dtype == GC_FP64 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    require_dnn(cudnnSetConvolutionMathType(
        convolution_.get(), dtype == GC_FP16 || dtype == GC_BF16 ? CUDNN_TENSOR_OP_MATH : wide));
}

Convolution::Owned<cudnnTensorDescriptor_t> Convolution::describe(const Dims& shape) const {
    auto tensor = make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    require_dnn(cudnnSetTensorNdDescriptorEx(tensor.get(), format_, type_,
                                             static_cast<int>(shape.size()), narrow(shape).data()));
    return tensor;
}

const void* Convolution::factor(bool one) const {
    static constexpr std::array doubles{0.0, 1.0};
    static constexpr std::array floats{0.0F, 1.0F};
    return type_ == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&doubles[one]) : &floats[one];
}

void Convolution::forward(const void* x, const void* w, void* y, bool accumulate) const {
    run_first_of(
        {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
         CUDNN_CONVOLUTION_FWD_ALGO_GEMM},
        "cuDNN has no direct algorithm for this convolution",
        [&](auto algorithm, std::size_t* bytes) {
            return cudnnGetConvolutionForwardWorkspaceSize(
                handle(), x_.get(), w_.get(), convolution_.get(), y_.get(), algorithm, bytes);
        },
        [&](auto algorithm, void* workspace, std::size_t bytes) {
            return cudnnConvolutionForward(handle(), factor(true), x_.get(), x, w_.get(), w,
                                           convolution_.get(), algorithm, workspace, bytes,
                                           factor(accumulate), y_.get(), y);
        });
}

void Convolution::add_bias(const void* bias, void* y) const {
    require_dnn(
        cudnnAddTensor(handle(), factor(true), bias_.get(), bias, factor(true), y_.get(), y));
}

void Convolution::backward_data(const void* gy, const void* w, void* gx) const {
    run_first_of(
        {uses_atomics() ? CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 : CUDNN_CONVOLUTION_BWD_DATA_ALGO_1},
        no_gradient_algorithm(),
        [&](auto algorithm, std::size_t* bytes) {
            return cudnnGetConvolutionBackwardDataWorkspaceSize(
                handle(), w_.get(), y_.get(), convolution_.get(), x_.get(), algorithm, bytes);
        },
        [&](auto algorithm, void* workspace, std::size_t bytes) {
            return cudnnConvolutionBackwardData(handle(), factor(true), w_.get(), w, y_.get(), gy,
                                                convolution_.get(), algorithm, workspace, bytes,
                                                factor(false), x_.get(), gx);
        });
}

void Convolution::backward_weights(const void* x, const void* gy, void* gw) const {
    run_first_of(
        {uses_atomics() ? CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0
                        : CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1},
        no_gradient_algorithm(),
        [&](auto algorithm, std::size_t* bytes) {
            return cudnnGetConvolutionBackwardFilterWorkspaceSize(
                handle(), x_.get(), y_.get(), convolution_.get(), w_.get(), algorithm, bytes);
        },
        [&](auto algorithm, void* workspace, std::size_t bytes) {
            return cudnnConvolutionBackwardFilter(handle(), factor(true), x_.get(), x, y_.get(), gy,
                                                  convolution_.get(), algorithm, workspace, bytes,
                                                  factor(false), w_.get(), gw);
        });
}

} // namespace gradcheck::cuda
