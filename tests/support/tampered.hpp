#pragma once

#include <gradcheck/check.hpp>
#include <gradcheck/spec.hpp>

#include <functional>
#include <optional>
#include <stdexcept>

namespace gradcheck::test {

/// A case from the inside of its JSON object, without a name.
inline Case case_of(const std::string& keys) {
    return parse_spec(R"({"cases": [{"name": "case", )" + keys + "}]}", "test.json").at(0);
}

inline void map_values(const Tensor& tensor, const std::function<double(double)>& f) {
    std::vector<double> values = tensor.values();
    for (double& value : values) {
        value = f(value);
    }
    tensor.write(0, values);
}

inline const TensorResult& tensor_of(const Result& result, const std::string& name) {
    for (const TensorResult& tensor : result.tensors) {
        if (tensor.name == name) {
            return tensor;
        }
    }
    throw std::runtime_error("no tensor " + name + " in a result that says: " + result.message);
}

/// The cpu device at the default tier, with `tamper` called after each pass.
class Tampered : public Device {
  public:
    using Tamper = std::function<void(int pass, const Call& call, Frame& frame)>;

    explicit Tampered(Tamper tamper, bool mixed = true)
        : tamper_(std::move(tamper)), mixed_(mixed) {}

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    [[nodiscard]] Support supports(const Call& /*call*/) override {
        return {.order = 2, .mixed = mixed_};
    }
    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<Passes>(call, tamper_);
    }

  private:
    struct Passes : Kernel {
        Passes(const Call& call, Tamper tamper)
            : call(call), tamper(std::move(tamper)), inner(cpu_device()->prepare(call)) {}

        void run(int pass, Frame& frame) override {
            inner->run(pass, frame);
            tamper(pass, call, frame);
        }

        Call call;
        Tamper tamper;
        std::unique_ptr<Kernel> inner;
    };

    DeviceInfo info_{"tampered"};
    Tamper tamper_;
    bool mixed_;
};

inline void untouched(int /*pass*/, const Call& /*call*/, Frame& /*frame*/) {}

/// Multiplies the first result of one op's pass: its output, or the derivative of its first input.
inline Tampered::Tamper scaling(const std::string& op, int pass, double factor) {
    return [=](int running, const Call& call, Frame& frame) {
        if (running == pass && call.op == op) {
            map_values((pass == 0   ? frame.outputs
                        : pass == 1 ? frame.grads
                                    : frame.grads2)[0],
                       [factor](double x) { return x * factor; });
        }
    };
}

/// Sums each row of x in order, rounding to `accumulator` and leaving out the last `dropped` terms.
inline Tampered::Tamper serial_sum(std::optional<DType> accumulator, Index dropped) {
    return [=](int, const Call& call, Frame& frame) {
        const std::vector<double> x = frame.inputs[0].values();
        const Index length = call.shape("x")[1];
        for (Index row = 0; row < frame.outputs[0].size(); ++row) {
            double total = 0;
            for (Index i = 0; i < length - dropped; ++i) {
                total = round_to(accumulator.value_or(call.dtype), total + x[row * length + i]);
            }
            frame.outputs[0].set(row, total);
        }
    };
}

inline Result check_tampered(const Case& spec, DType dtype, const Tampered::Tamper& tamper,
                             const CheckOptions& options = {}) {
    Tampered device(tamper);
    return check(spec, dtype, device, options);
}

} // namespace gradcheck::test
