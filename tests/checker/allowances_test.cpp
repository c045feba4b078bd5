// What a right kernel may do passes just where the op or the policy allows it.

#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cmath>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// A linear op as on tensor cores: `block` products add up exactly, and then join an fp32
/// accumulator that rounds toward zero.
Tampered::Tamper truncating_linear(Index block) {
    return [=](int, const Call& call, Frame& frame) {
        const std::vector<double> x = frame.inputs[0].values();
        const std::vector<double> w = frame.inputs[1].values();
        const Index columns = call.shape("w")[0];
        const Index length = call.shape("w")[1];
        for (Index at = 0; at < frame.outputs[0].size(); ++at) {
            double total = 0;
            for (Index i = 0; i < length; ++i) {
                total += x[at / columns * length + i] * w[at % columns * length + i];
                if ((i + 1) % block == 0 || i + 1 == length) {
                    const double step = ulp(DType::fp32, total);
                    total = std::trunc(total / step) * step;
                }
            }
            frame.outputs[0].set(at, total);
        }
    };
}

} // namespace

TEST_CASE("a truncating accumulator is right only as often as the policy declares") {
    // Terms of one sign, so that every truncation loses in the same direction.
    const Case spec = case_of(R"("op": "linear", "order": 0, "inputs": {
        "x": {"shape": [4, 65536], "uniform": [0, 1]}, "w": {"shape": [4, 65536], "uniform": [0, 1]}})");
    const auto status = [&](Index block, int declared) {
        const Policy policy{.rules = {{.truncate_every = declared}}};
        return check_tampered(spec, DType::fp32, truncating_linear(block), {.policy = policy})
            .status;
    };
    for (const int block : {1, 4, 16}) {
        CAPTURE(block);
        CHECK(status(block, 0) == Status::fail);
        CHECK(status(block, block) == Status::pass);
        CHECK(status(block, 8 * block) == Status::fail);
    }
}

TEST_CASE("on a kink, a slope between the two sides is right and any other is wrong") {
    const Case spec = case_of(
        R"("op": "leaky_relu", "attrs": {"slope": 0.25}, "order": 1, "inputs": {"x": {"values": [0, 1]}},
                                 "grad_outputs": {"y": {"constant": 1}})");
    for (const DType dtype : floating_dtypes) {
        for (const double slope : {0.125, 0.25, 0.5, 1.0, 1.125}) {
            const Result result =
                check_tampered(spec, dtype, [slope](int pass, const Call&, Frame& frame) {
                    if (pass == 1) {
                        frame.grads[0].set(0, slope);
                    }
                });
            CHECK(result.status == (slope >= 0.25 && slope <= 1 ? Status::pass : Status::fail));
            CHECK(tensor_of(result, "grad.x").on_kink == 1);
        }
    }
}

TEST_CASE("each tier admits its own roundings and no more") {
    // The gradient of tanh from the stored output; and a sum of eight stored partial sums.
    const Case tanh = case_of(R"("op": "tanh", "order": 1, "inputs": {"x": {"shape": [500]}})");
    const auto from_output = [](int pass, const Call&, Frame& frame) {
        for (Index i = 0; pass == 1 && i < frame.grads[0].size(); ++i) {
            frame.grads[0].set(i, frame.grad_outputs[0].at(i) *
                                      (1 - std::pow(frame.outputs[0].at(i), 2)));
        }
    };
    const Case sum = case_of(
        R"("op": "sum", "attrs": {"axis": 1}, "order": 0, "inputs": {"x": {"shape": [200, 8]}})");
    for (const Tier tier : {Tier::strict, Tier::saved, Tier::eager, Tier::split}) {
        const CheckOptions options{.policy = tier_policy(tier)};
        CHECK(check_tampered(tanh, DType::bf16, from_output, options).status ==
              (tier >= Tier::saved ? Status::pass : Status::fail));
        CHECK(check_tampered(sum, DType::bf16, serial_sum(std::nullopt, 0), options).status ==
              (tier == Tier::split ? Status::pass : Status::fail));
    }
}

TEST_CASE("a broadcast factor's gradient may be stored for each entry of the batch") {
    const Case spec = case_of(R"("op": "matmul", "order": 1, "wrt": ["b"], "inputs": )"
                              R"({"a": {"shape": [2, 30000, 8]}, "b": {"shape": [1, 8, 8]}})");
    const auto by_entry = [](int pass, const Call&, Frame& frame) {
        if (pass != 1) {
            return;
        }
        const std::vector<double> a = frame.inputs[0].values();
        const std::vector<double> g = frame.grad_outputs[0].values();
        for (Index i = 0; i < 64; ++i) {
            std::array<double, 2> parts{};
            for (Index row = 0; row < 60000; ++row) {
                parts[row / 30000] += a[row * 8 + i / 8] * g[row * 8 + i % 8];
            }
            frame.grads[1].set(i,
                               round_to(DType::bf16, parts[0]) + round_to(DType::bf16, parts[1]));
        }
    };
    CHECK(check_tampered(spec, DType::bf16, by_entry).status == Status::pass);
    CHECK(
        check_tampered(spec, DType::bf16, by_entry, {.policy = tier_policy(Tier::strict)}).status ==
        Status::fail);
}

TEST_CASE("so may each half of a rotary table's gradient, however long the batch") {
    const auto by_halves = [](int pass, const Call& call, Frame& frame) {
        for (Index pair = 0; pass == 1 && pair < 16; ++pair) {
            std::array<double, 2> halves{};
            for (Index i = 0; i < 2 * call.shape("x")[0]; ++i) {
                halves[i % 2] +=
                    frame.inputs[0].at(i * 16 + pair) * frame.grad_outputs[0].at(i * 16 + pair);
            }
            frame.grads[1].set(pair,
                               round_to(DType::bf16, halves[0]) + round_to(DType::bf16, halves[1]));
        }
    };
    for (const std::string batch : {"500", "1000", "30000"}) {
        const Case spec = case_of(R"("op": "rope", "order": 1, "wrt": ["cos"], "inputs": )"
                                  R"({"cos": {"shape": [1, 16]}, "sin": {"shape": [1, 16]}, )"
                                  R"("x": {"shape": [)" +
                                  batch + ", 1, 32]}}");
        CHECK(check_tampered(spec, DType::bf16, by_halves).status == Status::pass);
    }
}
