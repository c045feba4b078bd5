// Numbers, several outputs, and a precision for each node.

#include "base/core/rounding.hpp"
#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <map>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

Case times(const std::string& number) {
    return case_of(R"("inputs": {"x": {"shape": [256], "uniform": [30000, 60000]}},
        "grad_outputs": {"y": {"uniform": [30000, 60000]}},
        "directions": {"x": {"uniform": [30000, 60000]}},
        "graph": [{"op": "mul", "inputs": {"a": "x", "b": )" +
                   number + R"(}, "as": "y"}])");
}

const std::string add_and_norm = R"(
    "inputs": {"x": {"shape": [8, 32]}, "residual": {"shape": [8, 32]}},
    "graph": [{"op": "add", "inputs": {"a": "x", "b": "residual"}, "as": "stream"},
              {"op": "rms_norm", "inputs": {"x": "stream"}, "as": "normed"}],
    "outputs": ["normed", "stream"])";

/// One op's output keeps only the digits of fp16, as a product in TF32 roughly does.
Tampered::Tamper coarse(const std::string& op) {
    return [op](int pass, const Call& call, Frame& frame) {
        if (pass == 0 && call.op == op) {
            map_values(frame.outputs[0], [](double x) { return round_to(DType::fp16, x); });
        }
    };
}

} // namespace

TEST_CASE("a number is exact, whether or not the device mixes dtypes") {
    for (const bool mixed : {true, false}) {
        for (const DType dtype : floating_dtypes) {
            Tampered device(untouched, mixed);
            const Result result = check(times("1e-9"), dtype, device);
            CAPTURE(result.message);
            CHECK(result.status == Status::pass);
            CHECK(result.tensors.size() == 4);
        }
    }
}

TEST_CASE("a kernel that rounds a number to storage fails, at any tier") {
    for (const Tier tier : {Tier::strict, Tier::eager}) {
        const Result result = check_tampered(times("1e-9"), DType::fp16, scaling("mul", 0, 0),
                                             {.policy = tier_policy(tier)});
        CHECK(tensor_of(result, "y").status == Status::fail);
    }
    const auto by_fp32 = scaling("mul", 0, round_to(DType::fp32, 0.1) / 0.1);
    CHECK(check_tampered(times("0.1"), DType::fp64, by_fp32).status == Status::fail);
}

TEST_CASE("a number has the working dtype if that holds it, and promotes nothing") {
    const auto dtypes = [](const std::string& number) {
        Case spec = times(number);
        spec.graph.push_back({"neg", {{"x", {"y"}}}});
        const Call product = resolve(spec, DType::bf16).nodes.at(1).call;
        CHECK(product.outputs[0].dtype == DType::bf16);
        return product.inputs[1].dtype;
    };
    CHECK(dtypes("0.5") == DType::bf16);
    CHECK(dtypes("0.1") == DType::fp32);
    CHECK(dtypes("1e-60") == DType::fp64);
}

TEST_CASE("each output is judged, and has an upstream gradient of its own") {
    const Case spec = case_of(add_and_norm);
    for (const DType dtype : floating_dtypes) {
        const Result result = check_tampered(spec, dtype, untouched);
        CHECK(result.status == Status::pass);
        CHECK(tensor_of(result, "jvp.stream").status == Status::pass);
    }
    const Result wrong = check_tampered(spec, DType::fp32, scaling("rms_norm", 0, 1.001));
    CHECK(tensor_of(wrong, "normed").status == Status::fail);
    CHECK(tensor_of(wrong, "stream").status == Status::pass);

    const Case through_stream =
        case_of(add_and_norm +
                R"(, "grad_outputs": {"normed": {"constant": 0}, "stream": {"constant": 3}})");
    CHECK(reference(through_stream, DType::fp32).frame.grads[0].values() ==
          std::vector<double>(256, 3));
}

TEST_CASE("later nodes read an output in its own dtype") {
    const Case spec = case_of(add_and_norm + R"(, "output_dtypes": {"stream": "fp32"})");
    const Call call = resolve(spec, DType::bf16);
    CHECK(call.outputs[0].dtype == DType::bf16);
    CHECK(call.nodes[1].call.inputs[0].dtype == DType::fp32);
    CHECK(check_tampered(spec, DType::bf16, untouched).status == Status::pass);
}

TEST_CASE("an output need not depend on what is differentiated, nor come last") {
    const Case spec = case_of(R"("inputs": {"x": {"shape": [8]}, "z": {"shape": [8]}}, "wrt": ["x"],
        "graph": [{"op": "exp", "inputs": {"x": "x"}, "as": "a"},
                  {"op": "sin", "inputs": {"x": "z"}, "as": "b"}], "outputs": ["a", "b"])");
    CHECK(check_tampered(spec, DType::fp32, untouched).status == Status::pass);
    const Result wrong = check_tampered(spec, DType::fp32, scaling("exp", 1, 1.001));
    CHECK(tensor_of(wrong, "grad.x").status == Status::fail);
}

TEST_CASE("what a policy allows one node, it does not allow another") {
    const Case spec =
        case_of(R"("order": 0, "inputs": {"x": {"shape": [16, 32]}, "w": {"shape": [32, 32]}},
        "graph": [{"op": "linear", "inputs": {"x": "x", "w": "w"}, "as": "a"},
                  {"op": "matmul", "inputs": {"a": "x", "b": "w"}, "as": "b"}], "outputs": ["a", "b"])");
    const auto tf32_in = [](const std::string& op) {
        return CheckOptions{.policy = {"tf32", {{.ops = {op}, .operand_bits = 11}}}};
    };
    CHECK(check_tampered(spec, DType::fp32, coarse("linear"), tf32_in("linear")).status ==
          Status::pass);
    CHECK(check_tampered(spec, DType::fp32, coarse("matmul"), tf32_in("linear")).status ==
          Status::fail);
    CHECK(check_tampered(spec, DType::fp32, coarse("matmul"), tf32_in("graph")).status ==
          Status::pass);

    std::map<std::string, int> told;
    check_tampered(
        spec, DType::fp32,
        [&](int, const Call& call, Frame&) { told[call.op] = call.operand_bits; },
        tf32_in("linear"));
    CHECK(told == std::map<std::string, int>{{"linear", 11}, {"matmul", 0}});
}

TEST_CASE("one node's narrow accumulator leaves the others their rounding to storage") {
    const Case spec = case_of(R"("order": 1, "inputs": {"x": {"shape": [64, 4], "uniform": [1, 2]}},
        "tolerance": [{"ops": ["sum"], "accumulator": "fp16"}],
        "graph": [{"op": "exp", "inputs": {"x": "x"}, "as": "h"},
                  {"op": "exp", "inputs": {"x": "h"}, "as": "a"},
                  {"op": "sum", "inputs": {"x": "x"}, "attrs": {"axis": 1}, "as": "b"}],
        "outputs": ["a", "b"])");
    CHECK(check_tampered(spec, DType::fp16, untouched).status == Status::pass);
    CHECK(check_tampered(spec, DType::fp16, scaling("exp", 0, 1.002)).status == Status::fail);
}
