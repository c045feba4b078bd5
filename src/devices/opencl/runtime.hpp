#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <array>
#include <cstdint>
#include <string>

namespace gradcheck::opencl {

/// One OpenCL device, with the kernels compiled for each dtype on first use.
class Runtime {
  public:
    /// The first device whose platform or own name contains $GRADCHECK_OPENCL_DEVICE, GPUs first.
    Runtime();

    [[nodiscard]] std::string description() const;
    [[nodiscard]] bool has_fp64() const;

    cl::Kernel kernel(const char* name, int dtype);
    void launch(const cl::Kernel& kernel, std::int64_t items) const;

    cl::Device device;
    cl::Context context;
    cl::CommandQueue queue;

  private:
    std::array<cl::Program, 4> programs_;
};

} // namespace gradcheck::opencl
