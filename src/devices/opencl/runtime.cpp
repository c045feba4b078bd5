#include "devices/opencl/runtime.hpp"

#include "program_text.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace gradcheck::opencl {
namespace {

std::string full_name(const cl::Device& device) {
    const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
    return device.getInfo<CL_DEVICE_NAME>() + " on " + platform.getInfo<CL_PLATFORM_NAME>();
}

std::vector<cl::Device> devices_of(cl_device_type types) {
    // The loader reports having no driver as an error.
    cl_uint count = 0;
    std::vector<cl::Platform> platforms;
    if (clGetPlatformIDs(0, nullptr, &count) == CL_SUCCESS && count > 0) {
        cl::Platform::get(&platforms);
    }
    std::vector<cl::Device> all;
    for (const cl::Platform& platform : platforms) {
        std::vector<cl::Device> devices;
        platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
        std::copy_if(devices.begin(), devices.end(), std::back_inserter(all),
                     [types](const cl::Device& device) {
                         return (device.getInfo<CL_DEVICE_TYPE>() & types) != 0;
                     });
    }
    return all;
}

cl::Device choose_device() {
    std::vector<cl::Device> devices = devices_of(CL_DEVICE_TYPE_GPU);
    for (const cl::Device& other : devices_of(CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR)) {
        devices.push_back(other);
    }
    if (devices.empty()) {
        throw std::runtime_error("no OpenCL device was found: install your GPU's driver, or PoCL "
                                 "(pocl-opencl-icd) to run on the CPU");
    }
    const char* wanted = std::getenv("GRADCHECK_OPENCL_DEVICE");
    std::string names;
    for (const cl::Device& device : devices) {
        if (wanted == nullptr || full_name(device).find(wanted) != std::string::npos) {
            return device;
        }
        names += "\n  " + full_name(device);
    }
    throw std::runtime_error("GRADCHECK_OPENCL_DEVICE matches none of these:" + names);
}

} // namespace

Runtime::Runtime() : device(choose_device()), context(device), queue(context, device) {}

std::string Runtime::description() const {
    return full_name(device) + ", driver " + device.getInfo<CL_DRIVER_VERSION>();
}

bool Runtime::has_fp64() const {
    return device.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_khr_fp64") != std::string::npos;
}

cl::Kernel Runtime::kernel(const char* name, int dtype) {
    if (programs_.at(dtype)() == nullptr) {
        const cl::Program program(context, std::string(program_text));
        try {
            program.build(std::array{"-DFP64", "-DFP32", "-DFP16", "-DBF16"}.at(dtype));
        } catch (const cl::Error&) {
            throw std::runtime_error("the kernels do not compile: " +
                                     program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device));
        }
        programs_.at(dtype) = program;
    }
    return {programs_.at(dtype), name};
}

void Runtime::launch(const cl::Kernel& kernel, std::int64_t items) const {
    // One group size throughout, since some drivers compile a kernel again for each.
    const std::size_t group =
        std::min<std::size_t>(64, kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device));
    if (items > 0) {
        queue.enqueueNDRangeKernel(kernel, cl::NullRange, (items + group - 1) / group * group,
                                   group);
    }
}

} // namespace gradcheck::opencl
