// The budgets of graphs are right at any fan-out, and sharp at depth.

#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <cmath>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// Adds a node that reads these values at these ports, and returns its name.
std::string add_node(Case& spec, const std::string& op,
                     const std::vector<std::pair<std::string, std::string>>& inputs) {
    GraphNode node{.op = op, .name = "h" + std::to_string(spec.graph.size())};
    for (const auto& [port, name] : inputs) {
        node.inputs.push_back({port, {name}});
    }
    return spec.graph.emplace_back(node).name;
}

/// Of sin(x), to which nodes may be added.
Case after_sine(const std::string& x, int order) {
    return case_of(R"("order": )" + std::to_string(order) + R"(, "inputs": {"x": )" + x +
                   R"(}, "graph": [{"op": "sin", "inputs": {"x": "x"}, "as": "h0"}])");
}

Case doubled(Case spec, const std::string& op, int times) {
    for (int i = 0; i < times; ++i) {
        const std::string last = spec.graph.back().name;
        add_node(spec, op, {{"a", last}, {"b", last}});
    }
    return spec;
}

Case with_blocks(Case spec, int blocks, const std::string& activation) {
    constexpr Index width = 32;
    for (int i = 0; i < blocks; ++i) {
        const std::string stream = spec.graph.back().name;
        std::string h = add_node(spec, "layer_norm", {{"x", stream}});
        for (const std::string& weight : {"up" + std::to_string(i), "down" + std::to_string(i)}) {
            spec.inputs.push_back(
                {weight, {{{width, width}, TensorSpec::Source::normal, 0, 0.125}}});
            h = add_node(spec, "linear", {{"x", h}, {"w", weight}});
            h = weight.starts_with("up") ? add_node(spec, activation, {{"x", h}}) : h;
        }
        add_node(spec, "add", {{"a", stream}, {"b", h}});
    }
    return spec;
}

const std::string rows = R"({"shape": [16, 32], "normal": [0, 1]})";

Result on_cpu(const Case& spec, DType dtype) { return check(spec, dtype, *cpu_device()); }

Status with_fault(const Case& spec, DType dtype, const Tampered::Tamper& tamper) {
    return check_tampered(spec, dtype, tamper, {.diagnose = false}).status;
}

double worst_sensitivity(const Result& result) {
    double worst = 0;
    for (const TensorResult& tensor : result.tensors) {
        worst = std::max(worst, tensor.sensitivity.value());
    }
    return worst;
}

} // namespace

TEST_CASE("the error of a value that is read twice adds up as a whole") {
    for (const char* op : {"add", "mul"}) {
        const Case spec =
            doubled(after_sine(R"({"shape": [2048], "uniform": [1.4, 1.7]})", 2), op, 8);
        for (const auto& [dtype, off] : {std::pair(DType::fp64, 1e-12), {DType::fp32, 1e-3}}) {
            CAPTURE(op);
            CAPTURE(off);
            CHECK(on_cpu(spec, dtype).status == Status::pass);
            CHECK(with_fault(spec, dtype, scaling("sin", 1, 1 + off)) == Status::fail);
        }
    }
}

TEST_CASE("so does that of a value that many nodes read") {
    Case spec = after_sine(R"({"shape": [2048], "uniform": [0.5, 1.5]})", 1);
    for (int i = 0; i < 8; ++i) {
        add_node(spec, "mul", {{"a", spec.graph.back().name}, {"b", "h0"}});
    }
    CHECK(on_cpu(spec, DType::fp16).status == Status::pass);
    CHECK(with_fault(spec, DType::fp16, scaling("sin", 0, 1.004)) == Status::fail);
}

TEST_CASE("an error that cancels leaves no room behind") {
    // (h + x) - h, where h is the sine of a large product, and may itself be 5e-4 off.
    const Case spec = case_of(R"("order": 0, "inputs": {"x": {"shape": [512], "uniform": [1, 2]}},
        "graph": [{"op": "mul", "inputs": {"a": "x", "b": 1000.1}, "as": "angle"},
                  {"op": "sin", "inputs": {"x": "angle"}, "as": "h"},
                  {"op": "add", "inputs": {"a": "h", "b": "x"}, "as": "sum"},
                  {"op": "sub", "inputs": {"a": "sum", "b": "h"}, "as": "y"}])");
    const Result result = on_cpu(spec, DType::fp32);
    CHECK(result.status == Status::pass);
    CHECK(worst_sensitivity(result) < 2e-5);
    CHECK(with_fault(spec, DType::fp32, scaling("sub", 0, 1 + 2e-5)) == Status::fail);
}

TEST_CASE("the errors of two ways to one value do not cancel") {
    const Case spec = case_of(R"("order": 0, "inputs": {"x": {"shape": [8192], "uniform": [1, 2]}},
        "graph": [{"op": "sigmoid", "inputs": {"x": "x"}, "as": "gate"},
                  {"op": "mul", "inputs": {"a": "gate", "b": "x"}, "as": "first"},
                  {"op": "silu", "inputs": {"x": "x"}, "as": "second"},
                  {"op": "sub", "inputs": {"a": "first", "b": "second"}, "as": "none"},
                  {"op": "mul", "inputs": {"a": "none", "b": 16}, "as": "noise"},
                  {"op": "add", "inputs": {"a": "noise", "b": "x"}, "as": "y"}])");
    for (const DType dtype : {DType::fp64, DType::fp32, DType::fp16}) {
        CHECK(on_cpu(spec, dtype).status == Status::pass);
    }
}

TEST_CASE("equal rows have equal errors, inside a node too") {
    Case spec = case_of(R"("order": 0, "tolerance": "eager", "inputs": {
        "x": {"shape": [2048, 32], "memory": "broadcast"}, "w": {"shape": [32, 32]}, "b": {"shape": [32]}},
        "graph": [{"op": "linear", "inputs": {"x": "x", "w": "w", "bias": "b"}, "as": "h"},
                  {"op": "layer_norm", "inputs": {"x": "h"}, "as": "n"},
                  {"op": "mean", "inputs": {"x": "n"}, "attrs": {"axis": 0}, "as": "y"}])");
    spec.output_dtypes["y"] = DType::fp32;
    CHECK(on_cpu(spec, DType::fp16).status == Status::pass);
    CHECK(with_fault(spec, DType::fp16, scaling("mean", 0, 1.02)) == Status::fail);
}

TEST_CASE("a bias rounds alike in all the stored values that it is added to") {
    const Case spec = case_of(R"("order": 0,
        "inputs": {"x": {"shape": [8192, 32], "uniform": [1, 1.5]}, "b": {"shape": [32], "uniform": [0, 0.25]}},
        "graph": [{"op": "add", "inputs": {"a": "x", "b": "b"}, "as": "h"},
                  {"op": "sub", "inputs": {"a": "h", "b": 1.375}, "as": "centred"},
                  {"op": "mean", "inputs": {"x": "centred"}, "attrs": {"axis": 0}, "as": "y"}])");
    CHECK(on_cpu(spec, DType::fp16).status == Status::pass);
    CHECK(with_fault(spec, DType::fp16, scaling("mean", 0, 1.1)) == Status::fail);
}

TEST_CASE("the budget stays sharp at depth, on drawn and on given data") {
    Case spec = with_blocks(after_sine(rows, 1), 8, "gelu");
    SUBCASE("drawn") {}
    SUBCASE("given") {
        TensorSpec& x = spec.inputs[0].tensors[0];
        x.source = TensorSpec::Source::given;
        x.values = Tensor(DType::fp64, x.shape);
        for (Index i = 0; i < x.values.size(); ++i) {
            x.values.set(i, std::sin(static_cast<double>(i * i)));
        }
    }
    for (const auto& [dtype, sensitivity] :
         {std::pair(DType::fp64, 2e-13), {DType::fp32, 1e-4}, {DType::bf16, 0.25}}) {
        CAPTURE(sensitivity);
        const Result result = on_cpu(spec, dtype);
        CHECK(result.status == Status::pass);
        CHECK(worst_sensitivity(result) < sensitivity);
        CHECK(with_fault(spec, dtype, scaling("sin", 1, 1 + sensitivity)) == Status::fail);
    }
}

TEST_CASE("and at the second order") {
    const Case spec = with_blocks(after_sine(rows, 2), 4, "tanh");
    const Result result = on_cpu(spec, DType::fp32);
    CHECK(result.status == Status::pass);
    CHECK(worst_sensitivity(result) < 1e-4);
    const Result wrong =
        check_tampered(spec, DType::fp32, scaling("tanh", 2, 1.001), {.diagnose = false});
    CHECK(tensor_of(wrong, "grad.x").status == Status::pass);
    CHECK(tensor_of(wrong, "grad2.x").status == Status::fail);
}

TEST_CASE("relu at depth") {
    const Case spec = with_blocks(after_sine(rows, 1), 6, "relu");
    CHECK(on_cpu(spec, DType::fp32).status == Status::pass);
    CHECK(with_fault(spec, DType::fp32, scaling("relu", 1, 1.001)) == Status::fail);

    // In bf16 many elements may take either side. That changes a gradient, but not the output.
    const Result coarse = on_cpu(spec, DType::bf16);
    CHECK(coarse.status == Status::inconclusive);
    CHECK(tensor_of(coarse, "y").status == Status::pass);
    CHECK(tensor_of(coarse, "y").sensitivity.value() < 0.1);
    CHECK(with_fault(spec, DType::bf16, scaling("relu", 0, 1.1)) == Status::fail);
}

TEST_CASE("the shipped transformer passes, and fails with one weight gradient 0.1% off") {
    const Case spec = load_specs(std::vector<std::string>{"specs/models/transformer.json"}).at(0);
    CHECK(on_cpu(spec, DType::fp32).status == Status::pass);
    CHECK(on_cpu(spec, DType::bf16).status == Status::pass);

    const Reference truth = reference(spec, DType::fp32);
    const std::size_t weight = truth.call.find_input("wk1").value();
    const std::vector<double> values = truth.frame.inputs[weight].values();
    const Result result =
        check_tampered(spec, DType::fp32, [&](int pass, const Call& call, Frame& frame) {
            if (pass == 1 && call.op == "linear" && frame.inputs[1].values() == values) {
                map_values(frame.grads[1], [](double x) { return x * 1.001; });
            }
        });
    for (const TensorResult& tensor : result.tensors) {
        CAPTURE(tensor.name);
        CHECK(tensor.status == (tensor.name == "grad.wk1" ? Status::fail : Status::pass));
    }
    CHECK(tensor_of(result, "grad.wk1").diagnosis.at(0).kind == "constant_factor");
}
