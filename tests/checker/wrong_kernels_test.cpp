// Kernels with a planted fault must fail, in every dtype in which the fault exists.

#include "checker/run/own_ops.hpp"
#include "tests/support/tampered.hpp"

#include <gradcheck/elementwise.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <random>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

const std::string conv =
    R"("op": "conv2d", "inputs": {"x": {"shape": [2, 3, 7, 6]}, "w": {"shape": [4, 3, 3, 2]}})";
const std::string long_sum =
    R"("op": "sum", "attrs": {"axis": 1}, "order": 0, "inputs": {"x": {"shape": [16, 100000]}})";
const std::string training =
    R"("op": "rrelu", "attrs": {"training": true}, "inputs": {"x": {"shape": [2000]}})";

/// The same case passes untampered, and with the fault fails on `tensor` by `rule`.
void require_caught(const std::string& keys, const std::string& tensor, const std::string& rule,
                    const Tampered::Tamper& tamper,
                    const std::vector<DType>& dtypes = {floating_dtypes.begin(),
                                                        floating_dtypes.end()}) {
    for (const DType dtype : dtypes) {
        INFO(name(dtype));
        CHECK(check_tampered(case_of(keys), dtype, [](int, const Call&, Frame&) {}).status ==
              Status::pass);
        const Result result = check_tampered(case_of(keys), dtype, tamper);
        CHECK(result.status == Status::fail);
        CHECK(tensor_of(result, tensor).status == Status::fail);
        CHECK(tensor_of(result, tensor).rule == rule);
    }
}

/// Runs the backward pass again with another attribute, and keeps the gradient of one input.
Tampered::Tamper backward_with(const char* attribute, const Value& value, std::size_t input) {
    return [=](int pass, Call call, Frame& frame) {
        if (pass == 1) {
            call.attrs[attribute] = value;
            Frame other = frame;
            other.grads[1 - input] = frame.grads[1 - input].clone();
            cpu_device()->prepare(call)->run(1, other);
        }
    };
}

/// Gives rrelu these slopes, consistently in every pass.
Tampered::Tamper slopes_from(const std::function<double(double uniform)>& slope,
                             bool reports_noise = true) {
    return [=](int pass, const Call& call, Frame& frame) {
        std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
        const Tensor& source = pass == 0   ? frame.inputs[0]
                               : pass == 1 ? frame.grad_outputs[0]
                                           : frame.directions[0];
        const Tensor& target = pass == 0   ? frame.outputs[0]
                               : pass == 1 ? frame.grads[0]
                                           : frame.jvps[0];
        for (Index i = 0; i < source.size(); ++i) {
            const double drawn =
                round_to(call.dtype, slope(static_cast<double>(random()) / 0x1p32));
            const double noise = frame.inputs[0].at(i) > 0 ? 1 : drawn;
            target.set(i, noise * source.at(i));
            if (pass == 0) {
                frame.outputs[1].set(i, noise);
            }
        }
        if (pass == 0 && !reports_noise) {
            frame.outputs[1] = {};
        }
    };
}

/// A dropout that scales by 1 / (1 - p), keeps each element with the chance `keep`, and gives it
/// the mask `kept`.
Tampered::Tamper dropout_keeping(double keep, bool reports_mask, double kept = 1) {
    return [=](int pass, const Call& call, Frame& frame) {
        std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
        const Tensor& source = pass == 0 ? frame.inputs[0] : frame.grad_outputs[0];
        const Tensor& target = pass == 0 ? frame.outputs[0] : frame.grads[0];
        for (Index i = 0; i < source.size(); ++i) {
            const double mask = static_cast<double>(random()) / 0x1p32 < keep ? kept : 0;
            target.set(i, mask * source.at(i) / (1 - call.attr("p").number()));
            if (pass == 0) {
                frame.outputs[1].set(i, mask);
            }
        }
        if (pass == 0 && !reports_mask) {
            frame.outputs[1] = {};
        }
    };
}

} // namespace

TEST_CASE("a reverse backward that does not flip") {
    require_caught(R"("op": "reverse", "attrs": {"axis": [1]}, "inputs": {"x": {"shape": [3, 5]}})",
                   "grad.x", "element", [](int pass, const Call&, Frame& frame) {
                       if (pass == 1) {
                           frame.grads[0].copy_from(frame.grad_outputs[0]);
                       }
                   });
}

TEST_CASE("padding sides swapped in the backward") {
    require_caught(conv + R"(, "attrs": {"padding": [1, 0, 0, 2]})", "grad.x", "element",
                   backward_with("padding", Shape{0, 1, 2, 0}, 0));
}

TEST_CASE("dilation ignored in the weight gradient") {
    require_caught(conv + R"(, "attrs": {"dilation": 2})", "grad.w", "element",
                   backward_with("dilation", Shape{1, 1}, 1));
}

TEST_CASE("a double backward that lacks one term") {
    require_caught(conv, "jvp.y", "element", [](int pass, const Call& call, Frame& frame) {
        if (pass == 2) {
            Frame other = frame;
            other.directions[1] = Tensor::filled(call.dtype, call.shape("w"), 0);
            other.grads2 = {frame.grads2[0].clone(), frame.grads2[1].clone()};
            cpu_device()->prepare(call)->run(2, other);
        }
    });
}

TEST_CASE("a gradient 0.1% too large, which is less than an ulp of bf16") {
    require_caught(conv, "grad.x", "element", [](int pass, Call call, Frame& frame) {
        if (pass == 1) {
            call.dtype = DType::fp64;
            const Frame wide{
                .inputs = frame.inputs,
                .grad_outputs = frame.grad_outputs,
                .grads = {frame.grads[0].to(call.dtype), frame.grads[1].to(call.dtype)}};
            Frame copy = wide;
            cpu_device()->prepare(call)->run(1, copy);
            map_values(wide.grads[0], [](double x) { return x * 1.001; });
            frame.grads[0].write(0, wide.grads[0].values());
        }
    });
}

TEST_CASE("accumulation in storage precision") {
    require_caught(
        R"("op": "sum", "attrs": {"axis": 1}, "order": 0, "inputs": {"x": {"shape": [8, 64]}})",
        "y", "element", serial_sum(std::nullopt, 0), {DType::fp16, DType::bf16});
}

TEST_CASE("a serial sum in fp32 is right, and fp32 inside fp64 is not") {
    for (const DType dtype : floating_dtypes) {
        CHECK(check_tampered(case_of(long_sum), dtype, serial_sum(DType::fp32, 0)).status ==
              (dtype == DType::fp64 ? Status::fail : Status::pass));
    }
}

TEST_CASE("one term dropped in 100,000, on data that hides it") {
    require_caught(
        R"("op": "sum", "attrs": {"axis": 1}, "order": 0, "inputs": {"x": {"shape": [16, 100000], "uniform": [0.25, 0.5]}})",
        "y", "exact_probe", serial_sum(DType::fp32, 1), {DType::fp32, DType::fp16, DType::bf16});
}

TEST_CASE("a device that misbehaves on the probes alone") {
    const auto is_probe = [](const Frame& frame) { return std::abs(frame.inputs[0].at(0)) == 1; };
    require_caught(conv, "y", "memory", [&](int pass, const Call&, Frame& frame) {
        if (pass == 0 && is_probe(frame)) {
            frame.inputs[1].set(0, 0);
        }
    });
    const Result refused =
        check_tampered(case_of(conv), DType::fp32, [&](int, const Call&, Frame& frame) {
            if (is_probe(frame)) {
                throw Unsupported("no");
            }
        });
    CHECK(refused.status == Status::pass);
    CHECK(refused.message.find("not checked: the exact probes") != std::string::npos);
}

TEST_CASE("a device that refuses a rerun loses that check aloud") {
    struct Strided : Tampered {
        using Tampered::Tampered;
        [[nodiscard]] Support supports(const Call& /*call*/) override { return {2, "", true}; }
    };
    const Case spec = case_of(R"("op": "tanh", "order": 1, "inputs": {"x": {"shape": [4, 5]}})");
    Strided dense([](int pass, const Call&, Frame& frame) {
        if (pass == 1 && !frame.inputs[0].is_contiguous()) {
            throw Unsupported("gaps");
        }
    });
    const Result strided = check(spec, DType::fp32, dense);
    CHECK(strided.status == Status::pass);
    CHECK(strided.not_checked ==
          std::vector<std::string>{
              "a run on non-contiguous tensors (the device refused its backward pass: gaps)"});
    int runs = 0;
    const Result once = check_tampered(spec, DType::fp32, [&runs](int pass, const Call&, Frame&) {
        if (pass == 0 && ++runs > 1) {
            throw Unsupported("busy");
        }
    });
    CHECK(once.message.ends_with(
        "not checked: a second run (the device refused its forward pass: busy)"));
    CHECK_FALSE(once.repeatable.has_value());
}

TEST_CASE("an upstream gradient for an output that the device's own op lacks is refused") {
    struct Own : Tampered {
        Own() : Tampered({}) {}
        [[nodiscard]] const DeviceInfo& info() const override { return declared; }
        std::vector<Shape> output_shapes(const Call& /*call*/) override { return {{3}}; }
        DeviceInfo declared{.name = "own", .ops = {"mine"}};
    } device;
    const Case spec{
        .id = "a/b", .op = "mine", .inputs = {{"x", {{{3}}}}}, .grad_outputs = {{"z", {}}}};
    CHECK_THROWS_WITH(check(spec, DType::fp32, device),
                      "a/b: grad_outputs has 'z', but mine returns only y");
}

TEST_CASE("the layout of y's upstream gradient holds for each output of a device's own op") {
    struct Own : Tampered {
        Own() : Tampered({}) {}
        [[nodiscard]] const DeviceInfo& info() const override { return declared; }
        std::vector<Shape> output_shapes(const Call& /*call*/) override { return {{3}, {4}}; }
        DeviceInfo declared{.name = "own", .ops = {"mine"}};
    } device;
    Case spec{.id = "a/b", .op = "mine", .inputs = {{"x", {{{3}}}}}};
    spec.grad_outputs["y"].memory.kind = Memory::Kind::strided;
    const Call call = with_outputs_from(device, spec, resolve(spec, DType::fp32));
    CHECK(call.outputs.at(0).memory.kind == Memory::Kind::strided);
    CHECK(call.outputs.at(1).memory.kind == Memory::Kind::strided);
}

TEST_CASE("one NaN, or one infinity") {
    for (const double special : {NAN, INFINITY}) {
        require_caught(conv, "grad2.w", "non_finite",
                       [special](int pass, const Call&, Frame& frame) {
                           if (pass == 2) {
                               frame.grads2[1].set(17, special);
                           }
                       });
    }
}

TEST_CASE("a finite value where the truth has none") {
    require_caught(R"("op": "log", "order": 0, "inputs": {"x": {"values": [2, -1, 0]}})", "y",
                   "non_finite",
                   [](int, const Call&, Frame& frame) { frame.outputs[0].set(1, 0); });
}

TEST_CASE("a bias that every element's budget admits") {
    require_caught(R"("op": "softmax", "order": 1, "inputs": {"x": {"shape": [64, 64]}})", "grad.x",
                   "bias",
                   [](int pass, const Call& call, Frame& frame) {
                       if (pass == 1) {
                           map_values(frame.grads[0], [&](double x) {
                               return x * (1 + 1.5 * format_of(call.dtype).unit_roundoff);
                           });
                       }
                   },
                   {DType::bf16});
}

TEST_CASE("a product of many numbers near 1 is right, and not once it is 1% off") {
    for (const std::string data : {R"("uniform": [0.9999, 1.0001])", R"("constant": 1.00001)"}) {
        require_caught(
            R"("op": "prod", "order": 1, "inputs": {"x": {"shape": [30000], )" + data + "}}", "y",
            "element",
            [](int pass, const Call&, Frame& frame) {
                map_values(frame.outputs[0], [pass](double y) { return pass == 0 ? 1.01 * y : y; });
            },
            {DType::fp64, DType::fp32});
    }
}

TEST_CASE("an rrelu backward that draws new noise") {
    require_caught(training, "grad.x", "element", [](int pass, const Call& call, Frame& frame) {
        if (pass == 1) {
            slopes_from([](double u) { return 0.125 + u * 0.2; })(pass, call, frame);
        }
    });
}

TEST_CASE("a draw is held to its law, from the second output or from y / x") {
    const auto right = [](double u) { return 1.0 / 8 + u * (1.0 / 3 - 1.0 / 8); };
    for (const bool reported : {true, false}) {
        for (const DType dtype : floating_dtypes) {
            const Result result =
                check_tampered(case_of(training), dtype, slopes_from(right, reported));
            CHECK_MESSAGE(result.status == Status::pass, result.message);
        }
        const char* tensor = reported ? "noise" : "y";
        require_caught(training, tensor, "draw", slopes_from([](double u) { return u; }, reported));
        require_caught(training, tensor, "draw",
                       slopes_from([&](double) { return right(0.5); }, reported));
        require_caught(training, tensor, "draw",
                       slopes_from([&](double u) { return right(u * u); }, reported));
    }
}

TEST_CASE("a dropout mask is held to its chance, from the second output or from y / x") {
    const std::string dropout =
        R"("op": "dropout", "attrs": {"training": true, "p": 0.25}, "order": 1, "inputs": {"x": {"shape": [20000]}})";
    for (const bool reported : {true, false}) {
        for (const DType dtype : floating_dtypes) {
            const Result result =
                check_tampered(case_of(dropout), dtype, dropout_keeping(0.75, reported));
            CHECK_MESSAGE(result.status == Status::pass, result.message);
        }
        // p taken for the chance of keeping; no element dropped; a chance that is off by 0.04.
        for (const double keep : {0.25, 1.0, 0.71, 0.79}) {
            require_caught(dropout, reported ? "mask" : "y", "draw",
                           dropout_keeping(keep, reported));
        }
    }
    require_caught(dropout, "mask", "draw", dropout_keeping(0.75, true, 2));
}

TEST_CASE("a check that would miss 25% is inconclusive") {
    const Case spec =
        case_of(R"("op": "sum", "order": 0, "inputs": {"x": {"values": [1e8, 1, -1e8]}})");
    CHECK(check(spec, DType::fp32, *cpu_device()).status == Status::inconclusive);
    CHECK(check(spec, DType::fp64, *cpu_device()).status == Status::pass);
}

TEST_CASE("a bug in an op's analytic kernels is the checker's own error, at any size") {
    register_op(std::make_shared<UnaryOp>(Unary{
        .name = "cube",
        .definition = [](Real x, const Call&) { return x * x * x; },
        .value = [](const Array& x, const Call&) { return square(x) * x; },
        .slope = [](const Array& x, const Call&) { return square(x) * 3.0001; },
        .bend = [](const Array& x, const Call&) { return x * 6; },
    }));
    for (const std::string shape : {"[5]", "[300, 1000]"}) {
        const Result result =
            check(case_of(R"("op": "cube", "inputs": {"x": {"shape": )" + shape + "}}"),
                  DType::fp32, *cpu_device());
        CHECK(result.checker_error);
        CHECK(result.status == Status::inconclusive);
    }
}

TEST_CASE("so is a bug that only the last block of a large tensor has") {
    register_op(std::make_shared<UnaryOp>(Unary{
        .name = "square_with_a_bad_tail",
        .definition = [](Real x, const Call&) { return x * x; },
        .value = [](const Array& x, const Call&) { return square(x); },
        .slope =
            [](const Array& x, const Call& call) {
                const bool tail = element_count(call.shape("x")) > 262144 && x.size() == 100;
                return x * (tail ? 2.001 : 2);
            },
    }));
    // 2^18 + 100 and 2^19 + 100 leave the same tail for any size of block. The second is deferred.
    for (const std::string shape : {"[262244]", "[524388]"}) {
        const Case spec =
            case_of(R"("op": "square_with_a_bad_tail", "order": 1, "inputs": {"x": {"shape": )" +
                    shape + "}}");
        CHECK(check(spec, DType::fp32, *cpu_device()).checker_error);
    }
}

TEST_CASE("a device is told of TF32 only if every order allows it") {
    const auto told = [](const std::vector<int>& orders) {
        int bits = -1;
        check_tampered(case_of(conv), DType::fp32,
                       [&bits](int, const Call& call, Frame&) { bits = call.operand_bits; },
                       {.policy = {"tf32", {{.orders = orders, .operand_bits = 11}}}});
        return bits;
    };
    CHECK(told({0, 1, 2}) == 11);
    CHECK(told({0}) == 0);
}
