// A large tensor is computed and judged part by part, to the same effect as if it were whole.

#include "base/array/deferred.hpp"
#include "base/array/passes.hpp"
#include "checker/data/inputs.hpp"
#include "tests/support/tampered.hpp"

#include <gradcheck/op.hpp>

#include <doctest/doctest.h>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// Each has just enough elements to be deferred, in rows that no part's size is a multiple of.
std::vector<Case> large_cases() {
    std::vector<Case> cases;
    for (const std::string keys : {
             R"("op": "relu", "inputs": {"x": {"shape": [175, 3001]}})",
             R"("op": "layer_norm", "inputs": {"x": {"shape": [175, 3001]},
                "weight": {"shape": [3001]}})",
             R"("op": "cross_entropy", "inputs": {"logits": {"shape": [175, 3001]},
                "target": {"shape": [175], "dtype": "int64", "randint": [0, 3001]}})",
         }) {
        cases.push_back(case_of(R"("order": 1, )" + keys));
    }
    return cases;
}

bool nearly_equal(const std::vector<double>& a, const std::vector<double>& b) {
    return std::ranges::equal(
        a, b, [](double x, double y) { return std::abs(x - y) <= 1e-12 * std::abs(y); });
}

struct Steady : Tampered {
    using Tampered::Tampered;
    [[nodiscard]] Support supports(const Call& /*call*/) override { return {2, "", true, true}; }
};

} // namespace

TEST_CASE("a deferred gradient has the values and the budgets of an eager one") {
    for (const Case& spec : large_cases()) {
        CAPTURE(spec.op);
        const Call call = resolve(spec, DType::bf16);
        const Frame data = draw_data(spec, call, 0).frame;
        const Arithmetic eager = Arithmetic::tracked(
            {call.dtype, precision_for({}, call.op, call.dtype, 1), Independence::known});
        Arithmetic deferring = eager;
        deferring.defers = true;
        const Arrays want = run_kernels(eager, call, 1, data, {});
        const Arrays got = run_kernels(deferring, call, 1, data, {});
        REQUIRE(deferred_row(got[0]) > 0);
        CHECK(part_of(got[0], 70'000, 99).values() == part_of(want[0], 70'000, 99).values());
        for (std::size_t i = 0; i < want.size(); ++i) {
            CHECK(nearly_equal(got[i].values(), want[i].values()));
            CHECK(nearly_equal(got[i].radii(), want[i].radii()));
            CHECK(got[i].body().lineage.fewest_sums == want[i].body().lineage.fewest_sums);
        }
    }
}

TEST_CASE(
    "a large case has the same figures whether or not its bounds are held for a next device") {
    Steady device(untouched);
    const Case spec = large_cases()[1];
    const Result in_parts = check(spec, DType::bf16, device);
    const Result held = check(spec, DType::bf16, std::vector<Device*>{&device, &device})[0];
    REQUIRE(in_parts.status == Status::pass);
    for (const TensorResult& tensor : in_parts.tensors) {
        const TensorResult& other = tensor_of(held, tensor.name);
        CHECK(tensor.histogram == other.histogram);
        CHECK(tensor.sensitivity == other.sensitivity);
        CHECK(tensor.worst.at(0).index == other.worst.at(0).index);
    }
}

TEST_CASE("one wrong element is found in any part") {
    for (const Index row : {0, 21, 174}) {
        Steady device([row](int pass, const Call&, Frame& frame) {
            if (pass == 1) {
                frame.grads[0].set(row * 3001 + 3000, 7);
            }
        });
        const Result result = check(large_cases()[0], DType::fp32, device, {.diagnose = false});
        const TensorResult& gradient = tensor_of(result, "grad.x");
        CHECK(gradient.failed == 1);
        CHECK(gradient.worst.at(0).index == Shape{row, 3000});
    }
}
