#pragma once

#include "devices/kit/kit.hpp"

#include <array>

// The host side of the ops that the OpenCL and CUDA devices have in common.

namespace gradcheck::gpu {

using namespace kit;

#include "devices/gpu/job.h"

static_assert(sizeof(long) == 8, "OpenCL's long has 64 bits");

enum class SmallKernel : std::uint8_t { gather_sum, draw_slopes, multiply, leak };

struct Launch {
    SmallKernel kernel = SmallKernel::gather_sum;
    std::array<void*, 3> buffers{};
    Job job{};
    double low = 0;
    double high = 0;
};

inline constexpr std::array<const char*, 9> ops{"conv1d",           "conv2d",       "conv3d",
                                                "depthwise_conv2d", "rrelu",        "expand",
                                                "reverse",          "reverse_list", nullptr};

/// One pass of one call. A device adds the launcher and the convolution's three products, whose
/// tensors are [batch, channels, space...] with any strides.
class Pass : public Bilinear {
  public:
    explicit Pass(const gc_call& call) : call(call) {}

    void run(int pass);

  protected:
    /// target = source, by NumPy's broadcasting; or its adjoint, if the target is the smaller.
    void transfer(const View& source, const View& target);
    void clear(const View& target) final;

    const gc_call& call;

  private:
    /// It has at least one work item.
    virtual void launch(const Launch& launch) = 0;

    void backward_bias(const View& gy, const View& gbias) final;
    void elementwise(SmallKernel kernel, const std::array<View, 3>& views, double low = 0,
                     double high = 0);
    void move(int pass, const Views& x, const Views& y, const Dims& flipped);
    void rrelu(int pass);
};

} // namespace gradcheck::gpu
