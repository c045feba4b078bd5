#include "base/core/gpus.hpp"
#include "devices/cuda/convolution.hpp"
#include "devices/cuda/small_kernels.hpp"

#include <algorithm>

namespace gradcheck::cuda {
namespace {

/// cuDNN takes dense, aligned tensors of at least two spatial axes, and pads both sides alike. So
/// each operand is staged in a copy, and x's copy holds the padding that one side has in excess.
class CudaPass final : public gpu::Pass {
  public:
    using Pass::Pass;

  private:
    struct Staged {
        DeviceMemory memory;
        View whole;
        View inner; ///< Without the padding.
    };

    void launch(const gpu::Launch& launch) override {
        launch_small_kernel(launch, call.dtype);
        require(cudaGetLastError());
    }

    void forward(const std::vector<Product>& products, const View& bias, const View& y) override {
        if (y.size() == 0) {
            return;
        }
        if (products.empty() || is_empty()) {
            if (bias) {
                transfer(bias, y.with_axis_moved(1, y.shape.size() - 1));
            } else {
                clear(y);
            }
            return;
        }
        const Convolution dnn = convolution();
        const Staged result = stage(y);
        for (std::size_t i = 0; i < products.size(); ++i) {
            dnn.forward(load(products[i].x, true).memory.get(), load(products[i].w).memory.get(),
                        result.memory.get(), i > 0);
        }
        if (bias) {
            const DeviceMemory dense = allocate_memory(bias.size() * width());
            transfer(bias, View(dense.get(), bias.shape));
            dnn.add_bias(dense.get(), result.memory.get());
            require(cudaDeviceSynchronize());
        }
        unload(result, y);
    }

    void backward_data(const View& gy, const View& w, const View& gx) override {
        if (is_empty()) {
            clear(gx);
            return;
        }
        const Staged result = stage(gx, true);
        convolution().backward_data(load(gy).memory.get(), load(w).memory.get(),
                                    result.memory.get());
        unload(result, gx);
    }

    void backward_weights(const View& x, const View& gy, const View& gw) override {
        if (is_empty()) {
            clear(gw);
            return;
        }
        const Staged result = stage(gw);
        convolution().backward_weights(load(x, true).memory.get(), load(gy).memory.get(),
                                       result.memory.get());
        unload(result, gw);
    }

    [[nodiscard]] std::size_t width() const { return call.inputs[0]->value.dtype.bits / 8; }

    [[nodiscard]] bool is_empty() const {
        return gc_size(&call.inputs[0]->value) == 0 || gc_size(&call.inputs[1]->value) == 0 ||
               gc_size(&call.outputs[0]->value) == 0;
    }

    /// The shape with the excess padding.
    static Dims padded(Dims shape, const Window& window) {
        for (std::size_t axis = 0; axis < window.before.size(); ++axis) {
            shape[2 + axis] += std::abs(window.before[axis] - window.after[axis]);
        }
        return shape;
    }

    [[nodiscard]] Convolution convolution() const {
        Window window(call);
        Convolution::Shapes shapes{
            padded(window.channels_first(call.inputs[0]).value.shape, window),
            View(call.inputs[1]->value).shape, window.channels_first(call.outputs[0]).value.shape};
        for (std::size_t axis = 0; axis < window.before.size(); ++axis) {
            window.before[axis] = std::min(window.before[axis], window.after[axis]);
        }
        if (window.before.size() == 1) {
            for (Dims* dims : {&shapes.x, &shapes.w, &shapes.y, &window.stride, &window.dilation}) {
                dims->push_back(1);
            }
            window.before.push_back(0);
        }
        return {shapes, window, call.dtype, allows_tf32(call.operand_bits)};
    }

    /// Uninitialised room for the tensor, in the call's layout.
    [[nodiscard]] Staged stage(const View& like, bool with_padding = false) const {
        const Window window(call);
        const std::size_t channel_axis = window.channels_last ? like.shape.size() - 1 : 1;
        const View logical(nullptr, with_padding ? padded(like.shape, window) : like.shape);
        DeviceMemory memory = allocate_memory(logical.size() * width());
        const View whole = View(memory.get(), logical.with_axis_moved(1, channel_axis).shape)
                               .with_axis_moved(channel_axis, 1);
        View inner = whole;
        inner.shape = like.shape;
        for (std::size_t axis = 0; with_padding && axis < window.before.size(); ++axis) {
            const Index excess = std::max<Index>(window.before[axis] - window.after[axis], 0);
            inner.offset += excess * inner.strides[2 + axis];
        }
        return {std::move(memory), whole, inner};
    }

    Staged load(const View& source, bool with_padding = false) {
        Staged staged = stage(source, with_padding);
        if (staged.whole.shape != source.shape) {
            clear(staged.whole);
        }
        transfer(source, staged.inner);
        return staged;
    }

    void unload(const Staged& staged, const View& target) {
        transfer(staged.inner, target);
        require(cudaDeviceSynchronize());
    }
};

void supports(const gc_call* /*call*/, gc_support* answer) {
    answer->order = 2;
    answer->strides = 1;
    answer->output_strides = 1;
}

const char* run(gc_call* call, std::int32_t pass) {
    return attempt(
        [=] {
            CudaPass(*call).run(pass);
            require(cudaDeviceSynchronize());
        },
        call);
}

const char* allocate(std::size_t bytes, void** buffer) {
    return attempt([=] { *buffer = allocate_memory(bytes).release(); });
}

void deallocate(void* buffer) { cudaFree(buffer); }

const char* upload(void* buffer, const void* host, std::size_t bytes) {
    return attempt([=] { require(cudaMemcpy(buffer, host, bytes, cudaMemcpyHostToDevice)); });
}

const char* download(void* host, void* buffer, std::size_t bytes) {
    return attempt([=] { require(cudaMemcpy(host, buffer, bytes, cudaMemcpyDeviceToHost)); });
}

cudaDeviceProp find_gpu() {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count);
        status != cudaSuccess || count == 0) {
        throw std::runtime_error(
            std::string("no NVIDIA GPU with a usable driver was found (CUDA: ") +
            cudaGetErrorString(status) + ")");
    }
    cudaDeviceProp gpu{};
    require(cudaGetDeviceProperties(&gpu, 0));
    return gpu;
}

std::string describe(const cudaDeviceProp& gpu) {
    return std::string(gpu.name) + ", CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
           std::to_string(CUDART_VERSION % 1000 / 10) + ", cuDNN " +
           std::to_string(cudnnGetVersion()) + ", gradients by " + gradient_algorithm();
}

/// A second product and the bias are added to a result that is already stored.
std::string policy_for(const cudaDeviceProp& gpu) {
    return "[\"" + std::string(gpu_of_capability(gpu.major, gpu.minor).name) + R"(",
        {"ops": ["conv1d", "conv2d", "conv3d", "depthwise_conv2d"], "dtypes": ["fp16", "bf16"],
         "tier": "saved"},
        {"tier": "strict"}])";
}

const char* open();

gc_plugin plugin{
    GC_PLUGIN_HEADER,       .name = "cuda",       .ops = gpu::ops.data(),
    .supports = supports,   .run = run,           .open = open,
    .device = {kDLCUDA, 0}, .allocate = allocate, .deallocate = deallocate,
    .upload = upload,       .download = download,
};

const char* open() {
    return attempt([] {
        static const std::string description = describe(find_gpu());
        static const std::string policy = policy_for(find_gpu());
        plugin.description = description.c_str();
        plugin.policy = policy.c_str();
    });
}

} // namespace
} // namespace gradcheck::cuda

const gc_plugin* gradcheck_plugin() { return &gradcheck::cuda::plugin; }
