// Under "kinks": "as_reference", only the analytic kernels' own convention is right.

#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

const CheckOptions by_convention{.policy = {"conventions", {{.kinks = Kinks::as_reference}}}};

Case with_unit_upstream(const std::string& keys) {
    return case_of(keys + R"(, "grad_outputs": {"y": {"constant": 1}})");
}

/// The op's gradients, one list for each input.
Tampered::Tamper giving(const std::string& op, const std::vector<std::vector<double>>& gradients) {
    return [=](int pass, const Call& call, Frame& frame) {
        for (std::size_t i = 0; pass == 1 && call.op == op && i < gradients.size(); ++i) {
            frame.grads[i].write(0, gradients[i]);
        }
    };
}

void require_only_convention(const std::string& keys, const Tampered::Tamper& other) {
    INFO(keys);
    const Case spec = with_unit_upstream(keys);
    for (const DType dtype : floating_dtypes) {
        CHECK(check(spec, dtype, *cpu_device(), by_convention).status == Status::pass);
        CHECK(check_tampered(spec, dtype, other).status == Status::pass);
        CHECK(check_tampered(spec, dtype, other, by_convention).status == Status::fail);
    }
}

} // namespace

TEST_CASE("exactly on a kink, the other side fails") {
    require_only_convention(R"("op": "relu", "inputs": {"x": {"values": [0, 1]}})",
                            giving("relu", {{1, 1}}));
    require_only_convention(R"("op": "abs", "inputs": {"x": {"values": [0, 1]}})",
                            giving("abs", {{1, 1}}));
    require_only_convention(R"("op": "hardswish", "inputs": {"x": {"values": [3, 4]}})",
                            giving("hardswish", {{1, 1}}));
    require_only_convention(
        R"("op": "clamp", "attrs": {"min": -1, "max": 1}, "inputs": {"x": {"values": [1, 0]}})",
        giving("clamp", {{0, 1}}));
}

TEST_CASE("in an exact tie, other shares fail") {
    require_only_convention(R"("op": "max", "inputs": {"x": {"values": [2, 2, 2, 1]}})",
                            giving("max", {{1, 0, 0, 0}}));
    require_only_convention(
        R"("op": "maximum", "inputs": {"a": {"values": [1, 2]}, "b": {"values": [1, 0]}})",
        giving("maximum", {{0.5, 1}, {0.5, 0}}));
}

TEST_CASE("in a graph, an exact zero is held to the convention") {
    require_only_convention(R"("order": 1, "inputs": {"x": {"values": [0, 1, 1, 1]}},
        "graph": [{"op": "neg", "inputs": {"x": "x"}, "as": "h"},
                  {"op": "abs", "inputs": {"x": "h"}, "as": "y"}])",
                            giving("abs", {{1, -1, -1, -1}}));
}

TEST_CASE("a choice that rounding could flip stays open") {
    // The sine and its copy are equal only if they round alike.
    const Case spec = with_unit_upstream(R"("order": 1, "inputs": {"x": {"values": [1, 1, 1, 1]},
        "z": {"values": [1, 0.5, 0.5, 0.5]}}, "wrt": ["x"],
        "graph": [{"op": "sin", "inputs": {"x": "x"}, "as": "a"},
                  {"op": "sin", "inputs": {"x": "z"}, "as": "b"},
                  {"op": "sub", "inputs": {"a": "a", "b": "b"}, "as": "h"},
                  {"op": "relu", "inputs": {"x": "h"}, "as": "y"}])");
    for (const double slope : {0, 1, 2}) {
        const auto tamper = giving("relu", {{slope, 1, 1, 1}});
        CHECK(check_tampered(spec, DType::fp32, tamper, by_convention).status ==
              (slope <= 1 ? Status::pass : Status::fail));
    }
}
