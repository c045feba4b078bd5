// Checks a kernel of one's own inside a doctest test.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <gradcheck/check.hpp>
#include <gradcheck/spec.hpp>

#include <cmath>

namespace {

/// tanh in fp32, with its gradient multiplied by `error`.
class TanhKernel : public gradcheck::Kernel {
  public:
    explicit TanhKernel(float error) : error_(error) {}

    void run(int pass, gradcheck::Frame& frame) override {
        const float* x = floats(frame.inputs[0]);
        float* y = floats(frame.outputs[0]);
        for (gradcheck::Index i = 0; i < frame.inputs[0].size(); ++i) {
            if (pass == 0) {
                y[i] = std::tanh(x[i]);
            } else {
                const float gy = floats(frame.grad_outputs[0])[i];
                floats(frame.grads[0])[i] = error_ * gy * (1 - (y[i] * y[i]));
            }
        }
    }

  private:
    static float* floats(const gradcheck::Tensor& tensor) {
        return reinterpret_cast<float*>(tensor.data());
    }

    float error_;
};

class MyDevice : public gradcheck::Device {
  public:
    explicit MyDevice(float error = 1) : error_(error) {}

    [[nodiscard]] const gradcheck::DeviceInfo& info() const override { return info_; }

    gradcheck::Support supports(const gradcheck::Call& call) override {
        const bool known = call.op == "tanh" && call.dtype == gradcheck::DType::fp32;
        return {.order = known ? 1 : -1, .reason = "only tanh in fp32, to first order"};
    }

    std::unique_ptr<gradcheck::Kernel> prepare(const gradcheck::Call& /*call*/) override {
        return std::make_unique<TanhKernel>(error_);
    }

  private:
    gradcheck::DeviceInfo info_{.name = "mine", .ops = {"tanh"}};
    float error_;
};

} // namespace

TEST_CASE("my tanh passes the shipped cases") {
    MyDevice device;
    const std::vector<std::string> specs{"@shipped/ops/tanh.json"};
    for (const gradcheck::Case& spec : gradcheck::load_specs(specs)) {
        const auto result = gradcheck::check(spec, gradcheck::DType::fp32, device, {.order = 1});
        INFO(spec.id, ": ", result.message);
        CHECK(result.status == gradcheck::Status::pass);
    }
}

TEST_CASE("a gradient that is 0.1% too large fails") {
    MyDevice device(1.001F);
    const gradcheck::Case spec{.id = "mine/tanh", .op = "tanh", .inputs = {{"x", {{{3, 50}}}}}};
    CHECK(gradcheck::check(spec, gradcheck::DType::fp32, device).status == gradcheck::Status::fail);
}
