#include <gradcheck/check.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <random>

using namespace gradcheck;

namespace {

using Scalar = std::function<double(double)>;

/// y = f(x), or sums of `pooled` consecutive f(x) with weights of both signs, with its derivatives.
struct Function {
    Scalar f;
    Scalar first;
    Scalar second;
    Index pooled = 1;
    Index spoiled = -1; ///< This element of the gradient is doubled.
};

class FunctionKernel : public Kernel {
  public:
    explicit FunctionKernel(const Function& function) : function_(function) {}

    void run(int pass, Frame& frame) override {
        const auto x = frame.inputs[0].values();
        const auto gy = pass > 0 ? frame.grad_outputs[0].values() : std::vector<double>();
        const auto v = pass > 1 ? frame.directions[0].values() : std::vector<double>();
        std::vector<double> each(x.size());
        std::vector<double> sums(x.size() / function_.pooled);
        for (std::size_t i = 0; i < x.size(); ++i) {
            const std::size_t j = i / function_.pooled;
            const double weight = i % function_.pooled % 3 == 1 ? -1 : 1;
            if (pass == 0) {
                sums[j] += weight * function_.f(x[i]);
            } else if (pass == 1) {
                const double fault = static_cast<Index>(i) == function_.spoiled ? 2 : 1;
                each[i] = fault * weight * gy[j] * function_.first(x[i]);
            } else {
                each[i] = weight * gy[j] * v[i] * function_.second(x[i]);
                sums[j] += weight * v[i] * function_.first(x[i]);
            }
        }
        if (pass != 1) {
            (pass == 0 ? frame.outputs : frame.jvps)[0].write(0, sums);
        }
        if (pass != 0) {
            (pass == 1 ? frame.grads : frame.grads2)[0].write(0, each);
        }
    }

  private:
    const Function& function_;
};

class FunctionDevice : public Device {
  public:
    explicit FunctionDevice(Function function) : function_(std::move(function)) {}
    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    Support supports(const Call&) override { return {.order = 2}; }
    std::unique_ptr<Kernel> prepare(const Call&) override {
        return std::make_unique<FunctionKernel>(function_);
    }
    std::vector<Shape> output_shapes(const Call& call) override {
        return {{call.inputs[0].shape[0] / function_.pooled}};
    }

  private:
    Function function_;
    DeviceInfo info_{.name = "function", .ops = {"f"}};
};

/// The cpu device, but for a backward that writes zeros.
class NoGradientDevice : public Device {
  public:
    [[nodiscard]] const DeviceInfo& info() const override { return cpu_->info(); }
    Support supports(const Call&) override { return {.order = 1}; }
    std::unique_ptr<Kernel> prepare(const Call& call) override {
        struct Forward : Kernel {
            void run(int pass, Frame& frame) override {
                if (pass == 0) {
                    right->run(0, frame);
                } else {
                    frame.grads[0] =
                        Tensor::filled(frame.grads[0].dtype(), frame.grads[0].shape(), 0);
                }
            }
            std::unique_ptr<Kernel> right;
        };
        auto kernel = std::make_unique<Forward>();
        kernel->right = cpu_->prepare(call);
        return kernel;
    }

  private:
    std::shared_ptr<Device> cpu_ = cpu_device();
};

struct Setup {
    DType dtype = DType::fp32;
    Index size = 24;
    int order = 2;
    double low = -1;
    double high = 1;
    std::vector<double> first_values;
    std::uint64_t seed = 0;
};

/// y, grad.x, grad2.x and jvp.y.
std::vector<TensorResult> judge(const Function& function, const Setup& setup) {
    std::mt19937_64 random(setup.seed);
    const auto uniform = [&](Index size, double low, double high) {
        std::vector<double> values(size);
        for (double& value : values) {
            value = low + ((high - low) * std::ldexp(static_cast<double>(random() >> 11U), -53));
        }
        return Tensor::from_values(setup.dtype, {size}, values);
    };
    const Index outputs = setup.size / function.pooled;
    const auto given = [](const Tensor& values) {
        return TensorSpec{
            .shape = values.shape(), .source = TensorSpec::Source::given, .values = values};
    };
    const Tensor x = uniform(setup.size, setup.low, setup.high);
    x.write(0, setup.first_values);
    Case spec{.id = "f",
              .op = "f",
              .inputs = {{"x", {given(x)}}},
              .order = setup.order,
              .seed = setup.seed};
    spec.grad_outputs["y"] = given(uniform(outputs, -1, 1));
    spec.directions["x"] = given(uniform(setup.size, -1, 1));
    FunctionDevice device(function);
    return check(spec, setup.dtype, device, {.diagnose = false}).tensors;
}

double tanh_slope(double x) { return 1 - (std::tanh(x) * std::tanh(x)); }

Function scaled_tanh(double first = 1, double second = 1) {
    return {[](double x) { return std::tanh(x); }, [=](double x) { return first * tanh_slope(x); },
            [=](double x) { return -2 * second * std::tanh(x) * tanh_slope(x); }};
}

Function bent(double kink, double slope, double on_kink) {
    return {[=](double x) { return x > kink ? x : kink + (slope * (x - kink)); },
            [=](double x) { return x == kink ? on_kink : (x > kink ? 1 : slope); },
            [](double) { return 0.0; }};
}

Function pooled(Function function, Index terms) {
    function.pooled = terms;
    return function;
}

const Function logarithm{[](double x) { return std::log(x); }, [](double x) { return 1 / x; },
                         [](double x) { return -1 / (x * x); }};

/// Each derivative passes. Unless it has to be `sharp`, one that would miss 25% is inconclusive.
void expect_derivatives(const std::vector<TensorResult>& results, bool sharp) {
    for (std::size_t i = 1; i < results.size(); ++i) {
        const TensorResult& result = results[i];
        INFO(result.name, ": ", result.message);
        const bool too_coarse =
            result.sensitivity > 0.25 ||
            (!result.sensitivity && result.message.starts_with("finite differences"));
        CHECK(result.status == (!sharp && too_coarse ? Status::inconclusive : Status::pass));
    }
}

/// Runs `body` on each dtype, on a size that goes element by element and on one that does not.
void for_all_setups(int seeds, const std::function<void(Setup)>& body) {
    for (const DType dtype : floating_dtypes) {
        for (const Index size : {24, 600}) {
            for (int seed = 0; seed < seeds; ++seed) {
                INFO(std::string(name(dtype)), " size ", size, " seed ", seed);
                body({.dtype = dtype, .size = size, .seed = static_cast<std::uint64_t>(seed)});
            }
        }
    }
}

bool wide(DType dtype) { return byte_size(dtype) > 2; }

constexpr int seeds = 2;

} // namespace

TEST_CASE("outputs are unsupported and drawn calls inconclusive") {
    const Case spec{.id = "drawn",
                    .op = "dropout",
                    .inputs = {{"x", {{.shape = {24}}}}},
                    .attrs = {{"training", true}}};
    const auto results = check(spec, DType::fp32, *cpu_device(), {.oracle = Oracle::fd}).tensors;
    CHECK(results[0].status == Status::unsupported);
    CHECK(results[0].oracle == "fd");
    CHECK(results[2].status == Status::inconclusive);
    CHECK(results[2].message.find("draws") != std::string::npos);
}

TEST_CASE("a smooth function passes, and fails when it is off by the stated sensitivity") {
    for_all_setups(seeds, [](const Setup& setup) {
        const auto right = judge(scaled_tanh(), setup);
        expect_derivatives(right, setup.dtype != DType::bf16);
        REQUIRE(right[1].status == Status::pass);
        CHECK(right[1].compared == setup.size);
        for (const double sign : {1, -1}) {
            const double first = 1 + (sign * right[1].sensitivity.value());
            const double second = 1 + (sign * right[2].sensitivity.value());
            CHECK(judge(scaled_tanh(first), setup)[1].status == Status::fail);
            CHECK(judge(scaled_tanh(1, second), setup)[2].status == Status::fail);
        }
    });
}

TEST_CASE("kinks raise no alarm, near the point or on it") {
    for_all_setups(seeds, [](Setup setup) {
        for (const double kink : {0.0, 0.375}) {
            setup.first_values = {kink, kink + 1e-7, kink - 1e-4, kink + 1e-2};
            for (const double slope : {0.0, 0.2}) {
                INFO("kink ", kink, " slope ", slope);
                const auto results = judge(bent(kink, slope, slope), setup);
                // In fp16 the median element resolves 5% to 25% of so gentle a slope.
                expect_derivatives(results,
                                   slope == 0 ? setup.dtype != DType::bf16 : wide(setup.dtype));
                CHECK(results[1].on_kink > 0);
                expect_derivatives(judge(bent(kink, slope, 1), setup), wide(setup.dtype));
                expect_derivatives(judge(pooled(bent(kink, slope, 1), setup.size), setup), false);
            }
        }
    });
}

TEST_CASE("a sum with every term on a kink raises no alarm") {
    for_all_setups(seeds, [](Setup setup) {
        setup.low = setup.high = 0;
        expect_derivatives(judge(pooled(bent(0, 0, 0), setup.size), setup), false);
    });
}

TEST_CASE("a value outside the one-sided derivatives fails") {
    for (const double wrong : {1.5, -0.5, std::nan("")}) {
        const auto result = judge(bent(0, 0, wrong), {.order = 1, .first_values = {0}})[1];
        REQUIRE(result.status == Status::fail);
        CHECK(result.worst[0].index == Shape{0});
    }
}

TEST_CASE("a pole and the edge of a domain raise no alarm, and hide no fault") {
    for_all_setups(seeds, [](Setup setup) {
        setup.low = 0;
        setup.first_values = {1e-2, 3e-3, setup.dtype == DType::fp16 ? 1e-2 : 1e-9};
        expect_derivatives(judge(logarithm, setup), setup.dtype == DType::fp64);
        expect_derivatives(judge(pooled(logarithm, setup.size), setup), false);
        Function wrong = logarithm;
        wrong.first = [](double x) { return 2 / x; };
        CHECK(judge(wrong, setup)[1].status == Status::fail);
        setup.first_values = {0, -1};
        std::vector<TensorResult> on_pole = judge(logarithm, setup);
        // The gradient there is infinite for every upstream gradient, so it has no slope in that.
        CHECK(on_pole.back().status == Status::inconclusive);
        on_pole.pop_back();
        expect_derivatives(on_pole, false);
    });
}

TEST_CASE("rounding inside the function is measured") {
    for_all_setups(seeds, [](const Setup& setup) {
        const double offset = wide(setup.dtype) ? 200 : 4;
        Function noisy = scaled_tanh();
        noisy.f = [=](double x) { return round_to(setup.dtype, std::tanh(x) + offset) - offset; };
        expect_derivatives(judge(noisy, setup), wide(setup.dtype));
    });
}

TEST_CASE("a function that is flat to the dtype cannot pass a gradient that it cannot see") {
    const Setup saturated{.dtype = DType::bf16, .order = 1, .low = 9, .high = 10};
    CHECK(judge(scaled_tanh(3), saturated)[1].status == Status::inconclusive);
}

TEST_CASE("differences that drown do not confirm a zero, but those of a flat function do") {
    const auto zero_for = [](const Scalar& f, DType dtype, Index size) {
        return judge({f, [](double) { return 0.0; }}, {dtype, size, 1})[1].status;
    };
    for (const Index size : {24, 600}) {
        for (const DType dtype : floating_dtypes) {
            INFO(std::string(name(dtype)), " size ", size);
            const double faint = format_of(dtype).unit_roundoff;
            CHECK(zero_for([=](double x) { return 8 + faint * x; }, dtype, size) ==
                  Status::inconclusive);
            CHECK(zero_for([=](double x) { return 8 + faint * std::sin(x); }, dtype, size) ==
                  Status::inconclusive);
            CHECK(zero_for([](double) { return 8.0; }, dtype, size) == Status::pass);
            CHECK(zero_for([](double x) { return std::max(x, 3.0); }, dtype, size) == Status::pass);
        }
    }
}

TEST_CASE("a result that is not finite excuses no NaN in an element that it does not read") {
    for (const Index size : {24, 600}) {
        const Setup setup{.size = size, .order = 1, .low = 0.5, .first_values = {0, 0.75}};
        const TensorResult right = judge(logarithm, setup)[1];
        CHECK(right.status == Status::pass);
        CHECK(right.compared == size - 1);
        Function wrong = logarithm;
        wrong.first = [](double x) { return x == 0.75 ? std::nan("") : 1 / x; };
        CHECK(judge(wrong, setup)[1].status == Status::fail);
        CHECK(judge(pooled(wrong, 2), setup)[1].status == Status::inconclusive);
    }
}

TEST_CASE("power does not fade with size") {
    const Setup large{.size = 100'000, .order = 1};
    const auto right = judge(scaled_tanh(), large)[1];
    CHECK(right.status == Status::pass);
    CHECK(right.sensitivity.value() < 1e-3);
    CHECK(judge(scaled_tanh(1.01), large)[1].status == Status::fail);
    for (const DType dtype : floating_dtypes) {
        const Case spec{
            .id = "zero", .op = "tanh", .inputs = {{"x", {{.shape = {1'000'000}}}}}, .order = 1};
        NoGradientDevice device;
        CHECK(check(spec, dtype, device, {.oracle = Oracle::fd, .diagnose = false}).status ==
              Status::fail);
    }
    const Function square{[](double x) { return x * x; }, [](double) { return 0.0; }, {}, 100'000};
    CHECK(judge(square, {DType::bf16, 100'000, 1})[1].status == Status::fail);
}

TEST_CASE("bisection locates one wrong element") {
    Function function = scaled_tanh();
    function.spoiled = 12'345;
    const auto result = judge(function, {.size = 20'000, .order = 1})[1];
    REQUIRE(result.status == Status::fail);
    CHECK(result.worst[0].index == Shape{12'345});
    CHECK(result.worst[0].got == doctest::Approx(2 * result.worst[0].want).epsilon(1e-3));
}

TEST_CASE("one NaN in a large gradient fails") {
    const auto result =
        judge(bent(0.5, 1, std::nan("")), {.size = 5000, .first_values = {1, 0.5}})[1];
    REQUIRE(result.status == Status::fail);
    CHECK(result.rule == "non_finite");
}
