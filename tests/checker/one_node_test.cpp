// To the checker an op is a graph of one node.

#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <cmath>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

Case as_graph(Case spec) {
    GraphNode node{.op = spec.op, .attrs = spec.attrs, .name = "y"};
    for (const Input& input : spec.inputs) {
        node.inputs.push_back({input.name, {input.name}});
    }
    spec.graph = {node};
    spec.op.clear();
    spec.attrs.clear();
    return spec;
}

void require_alike(const std::string& keys, DType dtype, const std::string& rule,
                   const Tampered::Tamper& tamper) {
    INFO(keys);
    for (const Case& spec : {case_of(keys), as_graph(case_of(keys))}) {
        CHECK(check_tampered(spec, dtype, [](int, const Call&, Frame&) {}).status == Status::pass);
        const Result result = check_tampered(spec, dtype, tamper);
        CHECK(result.status == (rule.empty() ? Status::pass : Status::fail));
        CHECK(result.tensors.back().rule == rule);
    }
}

Tampered::Tamper gradient_of(const std::vector<double>& values) {
    return [values](int pass, const Call&, Frame& frame) {
        if (pass == 1) {
            frame.grads[0].write(0, values);
        }
    };
}

const std::string unit_upstream = R"(, "order": 1, "grad_outputs": {"y": {"constant": 1}})";

} // namespace

TEST_CASE("a pole, an overflow and a tie are judged alike in both") {
    require_alike(R"("op": "log", "inputs": {"x": {"values": [0, 1]}})" + unit_upstream,
                  DType::fp32, "non_finite", gradient_of({-7, 1}));
    require_alike(R"("op": "exp", "order": 1, "inputs": {"x": {"values": [12, 1]}}, )"
                  R"("grad_outputs": {"y": {"constant": 0.125}})",
                  DType::fp16, "", gradient_of({INFINITY}));
    require_alike(R"("op": "max", "inputs": {"x": {"values": [1, 1, 1]}})" + unit_upstream,
                  DType::fp32, "tie", gradient_of({0.5, 0.5, 0.5}));
    require_alike(R"("op": "relu", "inputs": {"x": {"values": [0, 0, 0]}})" + unit_upstream,
                  DType::bf16, "", gradient_of({1, 0, 0.5}));
}

TEST_CASE("both get the exact probes") {
    require_alike(R"("op": "sum", "attrs": {"axis": 1}, "order": 0, )"
                  R"("inputs": {"x": {"shape": [4, 100000], "uniform": [0.25, 0.5]}})",
                  DType::fp32, "exact_probe", [](int, const Call&, Frame& frame) {
                      frame.outputs[0].set(0, frame.outputs[0].at(0) - frame.inputs[0].at(0));
                  });
}
