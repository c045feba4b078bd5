// Stands in for the CUDA runtime and cuDNN with plain loops in fp64, so that the cuda device's own
// code (staging, padding, layouts, descriptors) runs without a GPU. It says nothing of the real
// ones.

#include "devices/cuda/small_kernels.hpp"

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

using gradcheck::kit::Dims;
using gradcheck::kit::Index;
using gradcheck::kit::View;

struct cudnnTensorStruct {
    View view;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
    Dims padding;
    Dims stride;
    Dims dilation;
    Index groups = 1;
};

namespace {

using gradcheck::gpu::Job;
using gradcheck::gpu::Walk;
using storage = double;
using real = double;

long item = 0;

#define KERNEL(name) void name
#define FUNCTION
#define GLOBAL
#define ITEM item
#define LOAD(p, i) (p)[i]
#define STORE(p, i, value) ((p)[i] = (value))
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "devices/gpu/kernels.h"

cudnnStatus_t describe(cudnnTensorStruct* tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
                       int rank, const int* sizes) {
    const View logical(nullptr, Dims(sizes, sizes + rank));
    const std::size_t channels = format == CUDNN_TENSOR_NHWC ? rank - 1 : 1;
    tensor->view =
        View(nullptr, logical.with_axis_moved(1, channels).shape).with_axis_moved(channels, 1);
    const bool valid = rank >= 4 && logical.size() > 0 && type == CUDNN_DATA_DOUBLE;
    return valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

Dims unravel(Index position, const Dims& shape) {
    Dims index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
        index[axis] = position % shape[axis];
    }
    return index;
}

double& element(const void* data, const View& view, const Dims& index) {
    auto* address = static_cast<double*>(const_cast<void*>(data));
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
        address += view.shape[axis] == 1 ? 0 : index[axis] * view.strides[axis];
    }
    return *address;
}

struct Operand {
    const cudnnTensorStruct* descriptor;
    const void* data;
};

/// Of x, w and y, the one at `result` is scaled by beta and gets the products of the other two.
cudnnStatus_t convolve(const cudnnConvolutionStruct& c, const std::array<Operand, 3>& operands,
                       int result, const void* beta) {
    const auto& [x, w, y] = std::array{operands[0].descriptor->view, operands[1].descriptor->view,
                                       operands[2].descriptor->view};
    for (std::size_t axis = 0; axis < c.stride.size(); ++axis) {
        const Index room = x.shape[2 + axis] + (2 * c.padding[axis]) -
                           ((w.shape[2 + axis] - 1) * c.dilation[axis]) - 1;
        if (room < 0 || y.shape[2 + axis] != (room / c.stride[axis]) + 1 ||
            x.shape[1] != w.shape[1] * c.groups) {
            return CUDNN_STATUS_BAD_PARAM;
        }
    }
    if (*static_cast<const double*>(beta) == 0) {
        std::memset(const_cast<void*>(operands[result].data), 0,
                    operands[result].descriptor->view.size() * sizeof(double));
    }
    const Index taps = w.size() / w.shape[0];
    for (Index term = 0; term < y.size() * taps; ++term) {
        const Dims at_y = unravel(term / taps, y.shape);
        const Dims at_w = unravel((at_y[1] * taps) + (term % taps), w.shape);
        Dims at_x{at_y[0], (at_y[1] / (w.shape[0] / c.groups) * w.shape[1]) + at_w[1]};
        bool inside = true;
        for (std::size_t axis = 0; axis < c.stride.size(); ++axis) {
            at_x.push_back((at_y[2 + axis] * c.stride[axis]) + (at_w[2 + axis] * c.dilation[axis]) -
                           c.padding[axis]);
            inside = inside && at_x.back() >= 0 && at_x.back() < x.shape[2 + axis];
        }
        if (inside) {
            const std::array three{&element(operands[0].data, x, at_x),
                                   &element(operands[1].data, w, at_w),
                                   &element(operands[2].data, y, at_y)};
            *three[result] += *three[(result + 1) % 3] * *three[(result + 2) % 3];
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

template <class T> cudnnStatus_t create(T** made) {
    *made = new T;
    return CUDNN_STATUS_SUCCESS;
}

template <class T> cudnnStatus_t destroy(T* made) {
    delete made;
    return CUDNN_STATUS_SUCCESS;
}

} // namespace

void gradcheck::cuda::launch_small_kernel(const gpu::Launch& launch, int /*dtype*/) {
    const auto kernel =
        std::array{gather_sum, draw_slopes, multiply, leak}.at(static_cast<int>(launch.kernel));
    const auto buffer = [&](int i) { return static_cast<double*>(launch.buffers[i]); };
    for (item = 0; item < launch.job.kept.count; ++item) {
        kernel(buffer(0), buffer(1), buffer(2), launch.job, launch.low, launch.high);
    }
}

// NOLINTBEGIN(readability-*): the names are NVIDIA's.
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Conv = cudnnConvolutionDescriptor_t;
using In = const void*;
constexpr auto ok = CUDNN_STATUS_SUCCESS;

// New memory holds NaN, so that whatever the device forgets to clear shows.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
    *memory = std::memset(std::malloc(bytes), 0xff, bytes);
    return cudaSuccess;
}
cudaError_t cudaFree(void* memory) {
    std::free(memory);
    return cudaSuccess;
}
cudaError_t cudaMemcpy(void* to, In from, size_t bytes, cudaMemcpyKind) {
    std::memcpy(to, from, bytes);
    return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) {
    *count = 1;
    return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) {
    std::strcpy(gpu->name, "no GPU");
    gpu->major = 9;
    gpu->minor = 0;
    return cudaSuccess;
}
const char* cudaGetErrorString(cudaError_t) { return "an error"; }

size_t cudnnGetVersion() { return 0; }
const char* cudnnGetErrorString(cudnnStatus_t) { return "a bad parameter"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t*) { return ok; }
cudnnStatus_t cudnnCreateTensorDescriptor(Tensor* made) { return create(made); }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter* made) { return create(made); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(Conv* made) { return create(made); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Tensor made) { return destroy(made); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter made) { return destroy(made); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Conv made) { return destroy(made); }
cudnnStatus_t cudnnSetTensorNdDescriptorEx(Tensor x, cudnnTensorFormat_t format,
                                           cudnnDataType_t type, int rank, const int* sizes) {
    return describe(x, format, type, rank, sizes);
}
cudnnStatus_t cudnnSetFilterNdDescriptor(Filter w, cudnnDataType_t type, cudnnTensorFormat_t format,
                                         int rank, const int* sizes) {
    return describe(w, format, type, rank, sizes);
}
cudnnStatus_t cudnnSetConvolutionGroupCount(Conv c, int groups) {
    c->groups = groups;
    return ok;
}
cudnnStatus_t cudnnSetConvolutionMathType(Conv, cudnnMathType_t) { return ok; }
cudnnStatus_t cudnnSetConvolutionNdDescriptor(Conv c, int n, const int* padding, const int* stride,
                                              const int* dilation, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t) {
    *c = {{padding, padding + n}, {stride, stride + n}, {dilation, dilation + n}};
    return mode == CUDNN_CROSS_CORRELATION ? ok : CUDNN_STATUS_BAD_PARAM;
}
// The first choice is refused, as cuDNN refuses it for some shapes.
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor, Filter, Conv, Tensor,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t*) {
    return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM
               ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE
               : ok;
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Tensor, Conv,
                                                           Tensor, cudnnConvolutionBwdDataAlgo_t,
                                                           size_t*) {
    return ok;
}
cudnnStatus_t
cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Tensor, Tensor, Conv, Filter,
                                               cudnnConvolutionBwdFilterAlgo_t algorithm, size_t*) {
    const bool lacks = std::getenv("HOST_CUDA_LACKS_ALGO_1") != nullptr;
    return lacks && algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1
               ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE
               : ok;
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, In, Tensor xd, In x, Filter wd, In w, Conv c,
                                      cudnnConvolutionFwdAlgo_t, void*, size_t, In beta, Tensor yd,
                                      void* y) {
    return convolve(*c, {{{xd, x}, {wd, w}, {yd, y}}}, 2, beta);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t, In, Filter wd, In w, Tensor yd, In y,
                                           Conv c, cudnnConvolutionBwdDataAlgo_t, void*, size_t,
                                           In beta, Tensor xd, void* x) {
    return convolve(*c, {{{xd, x}, {wd, w}, {yd, y}}}, 0, beta);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t, In, Tensor xd, In x, Tensor yd, In y,
                                             Conv c, cudnnConvolutionBwdFilterAlgo_t, void*, size_t,
                                             In beta, Filter wd, void* w) {
    return convolve(*c, {{{xd, x}, {wd, w}, {yd, y}}}, 1, beta);
}
cudnnStatus_t cudnnAddTensor(cudnnHandle_t, In, Tensor bd, In bias, In, Tensor yd, void* y) {
    for (Index i = 0; i < yd->view.size(); ++i) {
        const Dims at = unravel(i, yd->view.shape);
        element(y, yd->view, at) += element(bias, bd->view, at);
    }
    return ok;
}
// NOLINTEND(readability-*)
