#include "devices/gpu/gpu.hpp"
#include "devices/opencl/runtime.hpp"

#include <algorithm>

namespace gradcheck::opencl {
namespace {

using namespace gpu;

#include "devices/opencl/convolution.h"

/// Never destroyed, since a driver may have shut down by the time that static objects are.
Runtime& runtime() {
    static auto* const only = new Runtime;
    return *only;
}

/// A borrowed buffer.
cl::Buffer buffer_of(void* handle) { return cl::Buffer(static_cast<cl_mem>(handle), true); }

template <class Body> const char* attempt_cl(const Body& body) {
    return attempt([&body] {
        try {
            body();
        } catch (const cl::Error& error) {
            throw std::runtime_error(std::string(error.what()) + " gave OpenCL error " +
                                     std::to_string(error.err()));
        }
    });
}

/// `dims`, then `rest` for the axes that a convolution of lower rank lacks.
template <std::size_t N> void fill(long (&target)[N], const Dims& dims, long rest) {
    std::fill(std::copy(dims.begin(), dims.end(), target), target + N, rest);
}

class OpenClPass final : public Pass {
  public:
    using Pass::Pass;

  private:
    void launch(const Launch& launch) override {
        constexpr std::array names{"gather_sum", "draw_slopes", "multiply", "leak"};
        cl::Kernel kernel = runtime().kernel(names.at(static_cast<int>(launch.kernel)), call.dtype);
        cl_uint next = 0;
        for (void* buffer : launch.buffers) {
            kernel.setArg(next++, buffer_of(buffer));
        }
        kernel.setArg(next++, launch.job);
        for (const double scalar : {launch.low, launch.high}) {
            if (call.dtype == GC_FP64) {
                kernel.setArg(next++, scalar);
            } else {
                kernel.setArg(next++, static_cast<float>(scalar));
            }
        }
        runtime().launch(kernel, launch.job.kept.count);
    }

    void forward(const std::vector<Product>& products, const View& bias, const View& y) override {
        Convolution shapes = geometry();
        shapes.products = std::ssize(products);
        shapes.has_bias = bias ? 1 : 0;
        // `y` stands in for buffers that the kernel will not read.
        std::vector<Product> both = products;
        both.resize(2, {y, y});
        convolve("conv_forward", shapes,
                 {both[0].x, both[0].w, y, both[1].x, both[1].w, bias ? bias : y});
    }

    void backward_data(const View& gy, const View& w, const View& gx) override {
        convolve("conv_backward_data", geometry(), {gy, w, gx});
    }

    void backward_weights(const View& x, const View& gy, const View& gw) override {
        convolve("conv_backward_weights", geometry(), {x, gy, gw});
    }

    [[nodiscard]] Convolution geometry() const {
        const Window window(call);
        Convolution shapes{};
        fill(shapes.x, window.channels_first(call.inputs[0]).value.shape, 1);
        fill(shapes.w, View(call.inputs[1]->value).shape, 1);
        fill(shapes.y, window.channels_first(call.outputs[0]).value.shape, 1);
        fill(shapes.stride, window.stride, 1);
        fill(shapes.dilation, window.dilation, 1);
        fill(shapes.before, window.before, 0);
        shapes.group_outputs = shapes.w[0] / std::max<Index>(window.groups, 1);
        return shapes;
    }

    /// The third view is the result.
    void convolve(const char* name, Convolution shapes, const std::vector<View>& views) const {
        cl::Kernel kernel = runtime().kernel(name, call.dtype);
        for (cl_uint i = 0; i < views.size(); ++i) {
            shapes.at[i].offset = views[i].offset;
            fill(shapes.at[i].stride, views[i].strides, 0);
            kernel.setArg(i + 1, buffer_of(views[i].buffer));
        }
        kernel.setArg(0, shapes);
        runtime().launch(kernel, views[2].size());
    }
};

void supports(const gc_call* call, gc_support* answer) {
    answer->reason = attempt_cl([=] {
        if (call->dtype == GC_FP64 && !runtime().has_fp64()) {
            throw Refusal("this OpenCL device has no fp64");
        }
        answer->order = 2;
        answer->strides = 1;
        answer->output_strides = 1;
    });
}

const char* run(gc_call* call, std::int32_t pass) {
    return attempt_cl([=] {
        OpenClPass(*call).run(pass);
        runtime().queue.finish();
    });
}

const char* allocate(std::size_t bytes, void** handle) {
    return attempt_cl([=] {
        cl::Buffer buffer(runtime().context, CL_MEM_READ_WRITE, bytes);
        *handle = std::exchange(buffer(), nullptr);
    });
}

void deallocate(void* handle) { clReleaseMemObject(static_cast<cl_mem>(handle)); }

const char* upload(void* handle, const void* host, std::size_t bytes) {
    return attempt_cl(
        [=] { runtime().queue.enqueueWriteBuffer(buffer_of(handle), CL_TRUE, 0, bytes, host); });
}

const char* download(void* host, void* handle, std::size_t bytes) {
    return attempt_cl(
        [=] { runtime().queue.enqueueReadBuffer(buffer_of(handle), CL_TRUE, 0, bytes, host); });
}

const char* open();

gc_plugin plugin{
    GC_PLUGIN_HEADER,
    .name = "opencl",
    .ops = ops.data(),
    .supports = supports,
    .run = run,
    .open = open,
    .policy = "strict",
    .deterministic = 1,
    .device = {kDLOpenCL, 0},
    .allocate = allocate,
    .deallocate = deallocate,
    .upload = upload,
    .download = download,
};

const char* open() {
    return attempt_cl([] {
        static const std::string description = runtime().description();
        plugin.description = description.c_str();
    });
}

} // namespace
} // namespace gradcheck::opencl

const gc_plugin* gradcheck_plugin() { return &gradcheck::opencl::plugin; }
