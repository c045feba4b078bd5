#include "checker/data/inputs.hpp"
#include "spec/npy.hpp"
#include "spec/write.hpp"

#include <gradcheck/check.hpp>
#include <gradcheck/spec.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <sstream>

using namespace gradcheck;

namespace {

std::vector<Case> parse(const std::string& cases, const std::string& defaults = "{}") {
    return parse_spec(R"({"defaults": )" + defaults + R"(, "cases": [)" + cases + "]}", "s.json");
}

std::vector<Case> load(const std::string& path) { return load_specs({&path, 1}); }

Precision precision(const Policy& policy, std::string_view op, DType dtype, int order) {
    return precision_for({&policy, 1}, op, dtype, order);
}

bool same_bits(const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape() &&
           (!a || std::equal(a.data(), a.data() + (a.size() * byte_size(a.dtype())), b.data()));
}

void check_same_data(const Data& a, const Data& b) {
    CHECK(a.independent == b.independent);
    for (const auto list : {&Frame::inputs, &Frame::grad_outputs, &Frame::directions}) {
        CHECK(std::equal((a.frame.*list).begin(), (a.frame.*list).end(), (b.frame.*list).begin(),
                         (b.frame.*list).end(), same_bits));
    }
}

} // namespace

TEST_CASE("inputs and attrs merge by key, and other keys are replaced") {
    const auto cases = parse(
        R"({"name": "a", "inputs": {"w": {"shape": [2, 3, 1, 1]}, "bias": {"shape": [2]}},
            "attrs": {"padding": 1}, "tags": ["own"], "order": 1},
           {"name": "b", "extends": "a", "attrs": {"padding": [1, 2], "stride": null},
            "inputs": {"x": {"shape": [5, 3, 4, 4]}, "bias": null}, "order": null})",
        R"({"op": "conv2d", "inputs": {"x": {"shape": [1, 3, 4, 4], "normal": [0, 1]}},
            "attrs": {"stride": 2}, "tags": ["default"], "seed": 5})");
    const Case& a = cases.at(0);
    CHECK(a.inputs.size() == 3);
    CHECK(a.inputs[0].tensors[0].source == TensorSpec::Source::normal);
    CHECK(a.attrs == Attrs{{"padding", 1}, {"stride", 2}});
    CHECK(a.order == 1);
    const Case& b = cases.at(1);
    CHECK(b.id == "s/b");
    CHECK(b.inputs.size() == 2);
    CHECK(b.inputs[0].tensors[0].shape == Shape{5, 3, 4, 4});
    CHECK(b.inputs[0].tensors[0].source == TensorSpec::Source::domain);
    CHECK(b.attrs == Attrs{{"padding", Shape{1, 2}}});
    CHECK(b.tags == std::vector<std::string>{"own"});
    CHECK(b.seed == 5);
    CHECK(b.order == 2);
}

TEST_CASE("a sweep reaches into lists and names with dots, and leaves its base alone") {
    const auto cases = parse(
        R"({"name": "a", "op": "concat", "inputs": {"x": [{"shape": [1]}, {"shape": [2]}]},
            "dtypes": ["fp32"], "recorded": {"grad.x[0]": {"constant": 0}},
            "sweep": {"recorded.grad.x[0].constant": [0.5], "inputs.x[1].shape": [[3.0], [4]]}},
           {"name": "b", "extends": "a", "sweep": {}})");
    REQUIRE(cases.size() == 3);
    CHECK(cases[0].id == "s/a[inputs.x[1].shape=[3],recorded.grad.x[0].constant=0.5]");
    CHECK(cases[0].recorded.at("grad.x[0]").first == 0.5);
    CHECK(cases[1].inputs[0].tensors[1].shape == Shape{4});
    CHECK(cases[2].inputs[0].tensors[1].shape == Shape{2});
}

TEST_CASE("an op outside the catalogue loads only if a device declares it") {
    const std::string text = R"({"cases": [{"name": "a", "op": "mine", "attrs": {"k": 1},
                                "inputs": {"z": {"shape": [2]}, "a": {"shape": []}}}]})";
    CHECK_THROWS_AS(parse_spec(text, "s.json"), Error);
    const std::vector<std::string> declared{"mine"};
    CHECK(parse_spec(text, "s.json", declared).at(0).inputs.at(0).name == "z");
}

TEST_CASE("a written case loads as itself, with its data") {
    for (const char* path : {"specs/required", "specs/ops/linear.json", "tests/data/v1",
                             "tests/data/known-answers/core.json"}) {
        for (const Case& spec : load(path)) {
            CAPTURE(spec.id);
            const Case again = parse_spec(spec_text(spec), "other.json").at(0);
            CHECK(again.id == spec.id);
            CHECK(spec_text(again) == spec_text(spec));
            if (spec.expect_error) {
                CHECK(again.expect_error == spec.expect_error);
                continue;
            }
            const DType dtype = spec.dtypes.back();
            const Call call = resolve(spec, dtype);
            const Data data = draw_data(spec, call, 3);
            check_same_data(data, draw_data(again, resolve(again, dtype), 3));
            if (spec.file.find("linear") == std::string::npos) {
                const Case given =
                    parse_spec(spec_text(with_given_data(spec, call, data.frame)), "g.json").at(0);
                check_same_data(data, draw_data(given, resolve(given, dtype), 4));
            }
        }
    }
}

TEST_CASE("a summary shows few values and elides many") {
    Case spec =
        parse(R"({"name": "a", "op": "tanh", "inputs": {"x": {"values": [-0.0, "NaN"]}}})")[0];
    CHECK(spec::case_summary(spec).find(R"([-0.0, "nan"])") != std::string::npos);
    spec.inputs[0].tensors[0].values = Tensor::filled(DType::fp32, {1000}, 1);
    CHECK(spec::case_summary(spec).find("(1000 values)") != std::string::npos);
    CHECK(spec::case_summary(spec).size() < 200);
}

TEST_CASE("a version 1 policy keeps its meaning, and survives being written") {
    const Policy loaded = load_policy("tests/data/v1/policy.json");
    for (const Policy& policy : {loaded, parse_policy(policy_text(loaded), "text")}) {
        CHECK(policy.name == "v1");
        CHECK(precision(policy, "tanh", DType::fp16, 2).tolerance == Tolerance{0.5, 0.25, 3});
        CHECK(precision(policy, "tanh", DType::fp16, 1) ==
              Precision{Tier::split, DType::fp16, 8, 7, true, true, 16, false});
        CHECK(precision(policy, "tanh", DType::fp32, 2) == Precision{.tier = Tier::strict});
    }
}

TEST_CASE("presets are the tiers and the frameworks' defaults") {
    CHECK(precision(load_policy("Eager"), "", DType::bf16, 0).tier == Tier::eager);
    CHECK(precision(parse_policy(R"("split")", ""), "", DType::bf16, 0).tier == Tier::split);
    CHECK(precision(load_policy("PyTorch"), "", DType::bf16, 1).tolerance ==
          Tolerance{1e-5, 0.016});
    CHECK(precision(load_policy("paddle"), "", DType::fp32, 0).tolerance == Tolerance{1e-5, 1e-5});
    CHECK(precision(load_policy("paddle"), "", DType::fp32, 1).tolerance == Tolerance{1e-5, 0.005});
    CHECK_THROWS_WITH(load_policy("eagre"), doctest::Contains("did you mean 'eager'"));
    CHECK_THROWS_WITH(parse_policy(R"([{"dtypes": ["fp16"]}])", "p"),
                      doctest::Contains("sets nothing"));
    CHECK_THROWS_WITH(parse_policy(R"({"tier": "eager", "atol": 1})", "p"),
                      doctest::Contains("not both"));
}

TEST_CASE("a .npy file holds every dtype, and no part of it passes for the whole") {
    const std::vector<double> values{0, 1, 1, 0, 0, 1};
    for (int number = 0; number <= static_cast<int>(DType::e5m2); ++number) {
        const auto dtype = static_cast<DType>(number);
        std::stringstream file;
        spec::write_npy(file, Tensor::from_values(dtype, {2, 3}, values));
        const Tensor read = spec::read_npy(file, dtype);
        CHECK(read.dtype() == (dtype == DType::bf16 ? DType::fp32 : dtype));
        CHECK(read.shape() == Shape{2, 3});
        CHECK(read.values() == values);
        for (std::size_t length = 0; length < file.view().size(); ++length) {
            std::istringstream part(file.str().substr(0, length));
            CHECK_THROWS_AS(spec::read_npy(part, dtype), Error);
        }
    }
}

TEST_CASE("known answers pass, and fail when any one element moves by 1e-9") {
    Index moves = 0;
    for (const Case& spec : load("tests/data/known-answers/core.json")) {
        CAPTURE(spec.id);
        CHECK(check_recorded(spec).status == Status::pass);
        for (const auto& [name, tensor] : spec.recorded) {
            const std::string slot = name;
            CAPTURE(slot);
            Case moved = spec;
            moved.recorded = {{name, tensor}};
            for (Index i = 0; i < tensor.values.size(); ++i, ++moves) {
                const Tensor values = moved.recorded[name].values = tensor.values.clone();
                values.set(i, values.at(i) + (i % 2 == 0 ? 1e-9 : -1e-9));
                CHECK(check_recorded(moved).status == Status::fail);
            }
        }
    }
    CHECK(moves == 914);
}
