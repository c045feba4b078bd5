// A large case runs on strides first, and frees its true values as soon as it can.

#include "base/array/body.hpp"
#include "checker/run/memory_estimate.hpp"
#include "tests/support/tampered.hpp"

#include <gradcheck/elementwise.hpp>

#include <doctest/doctest.h>

#include <atomic>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

struct Strided : Tampered {
    using Tampered::Tampered;
    [[nodiscard]] Support supports(const Call& /*call*/) override { return {2, "", true, true}; }
};

Case large(const std::string& op) {
    return case_of(R"("order": 1, "inputs": {"x": {"shape": [512, 1024]}}, "op": ")" + op + '"');
}

std::atomic<Index> tracked_elements = 0;

} // namespace

TEST_CASE("a fault on other strides is caught in a large case") {
    Strided device([](int pass, const Call&, Frame& frame) {
        if (pass == 0 && !frame.inputs[0].is_contiguous()) {
            frame.outputs[0].set(500000, 7);
        }
    });
    CHECK(tensor_of(check(large("neg"), DType::fp32, device), "y").rule == "strides");
}

TEST_CASE("one write to a gap, or to an input, is caught in a large case") {
    const auto diagnosed = [](Index offset) {
        Strided device([offset](int pass, const Call&, Frame& frame) {
            if (const Tensor& x = frame.inputs[0]; pass == 0 && !x.is_contiguous()) {
                x.storage().set(x.offset() + 400 * x.strides()[0] + offset, 7);
            }
        });
        return tensor_of(check(large("neg"), DType::fp32, device), "y").message;
    };
    CHECK(diagnosed(1).find("1 element in the gaps") != std::string::npos);
    CHECK(diagnosed(2).find("the first at [400, 1]") != std::string::npos);
}

TEST_CASE("a wrong or biased gradient is caught after the forward's values were freed") {
    const auto judged = [](const std::function<double(double)>& fault) {
        Strided device([&fault](int pass, const Call&, Frame& frame) {
            if (pass == 1) {
                map_values(frame.grads[0], fault);
            }
        });
        return tensor_of(check(large("tanh"), DType::bf16, device), "grad.x");
    };
    REQUIRE(memory_estimate(resolve(large("tanh"), DType::bf16)) > 1e8);
    const TensorResult doubled = judged([](double g) { return 2 * g; });
    CHECK(doubled.rule == "element");
    CHECK_FALSE(doubled.diagnosis.empty());
    CHECK(judged([](double g) { return g * (1 + 0x1p-8); }).status == Status::fail);
}

TEST_CASE("the oracle runs once for a large case, however many devices and reruns it judges") {
    register_op(std::make_shared<UnaryOp>(Unary{
        .name = "counted_square",
        .definition = [](Real x, const Call&) { return x * x; },
        .value =
            [](const Array& x, const Call&) {
                tracked_elements += x.body().model() != nullptr ? x.size() : 0;
                return square(x);
            },
        .slope = [](const Array& x, const Call&) { return x * 2; },
    }));
    Strided steady([](int, const Call&, Frame&) {});
    Strided unsteady([](int pass, const Call&, Frame& frame) {
        if (pass == 0 && !frame.inputs[0].is_contiguous()) {
            const float y = static_cast<float>(frame.outputs[0].at(0));
            frame.outputs[0].set(
                0,
                std::nextafter(y, frame.inputs[0].at(0) * frame.inputs[0].at(0) > y ? 2.0F : 0.0F));
        }
    });
    for (const std::vector<Device*>& devices :
         {std::vector<Device*>{&steady, &steady, &steady}, std::vector<Device*>{&unsteady}}) {
        tracked_elements = 0;
        for (const Result& result : check(large("counted_square"), DType::fp32, devices)) {
            CHECK(result.status == Status::pass);
        }
        // The shrunken copy adds a few.
        CHECK(tracked_elements / (Index{512} * 1024) == 1);
    }
}

TEST_CASE("the memory estimate counts a pool's windows and a broadcast factor's copies") {
    const auto bytes = [](const std::string& keys) {
        return memory_estimate(resolve(case_of(R"("order": 0, )" + keys), DType::fp32));
    };
    CHECK(bytes(R"("op": "avg_pool2d", "attrs": {"kernel": 31, "stride": 1}, )"
                R"("inputs": {"x": {"shape": [1, 1, 128, 128]}})") > 24.0 * 98 * 98 * 31 * 31);
    CHECK(bytes(R"("op": "matmul", "inputs": )"
                R"({"a": {"shape": [512, 512]}, "b": {"shape": [256, 512, 1]}})") >
          8.0 * 256 * 512 * 512);
}
