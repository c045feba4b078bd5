// What holds for every op of the catalogue. The shapes and attributes are those of the known
// answers.

#include "base/array/passes.hpp"
#include "checker/data/inputs.hpp"
#include "checker/oracle/precise/definition.hpp"
#include "checker/oracle/precise/evaluation.hpp"
#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <algorithm>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// With floating data drawn afresh.
std::vector<Case> cases_of(const Op& op) {
    static const std::vector<Case> all =
        load_specs(std::vector<std::string>{"tests/data/known-answers"});
    std::vector<Case> cases;
    std::copy_if(all.begin(), all.end(), std::back_inserter(cases),
                 [&](const Case& spec) { return spec.op == op.info().name; });
    for (Case& spec : cases) {
        spec.recorded = spec.grad_outputs = spec.directions = {};
        for (Input& input : spec.inputs) {
            for (TensorSpec& tensor : input.tensors) {
                tensor.source = tensor.dtype ? tensor.source : TensorSpec::Source::domain;
            }
        }
    }
    return cases;
}

void for_each_case(const std::function<void(const Case&)>& test) {
    for (const auto& op : catalogue()) {
        INFO(op->info().name);
        REQUIRE_FALSE(cases_of(*op).empty());
        for (const Case& spec : cases_of(*op)) {
            INFO(spec.id);
            test(spec);
        }
    }
}

using Elements = std::vector<DoubleDouble>;

/// Every tensor by name, with the inputs moved by `step` times the directions.
std::map<std::string, Elements> defined(const Call& call, const Frame& data, double step) {
    Definition definition(call, data);
    definition.displace(step);
    definition.evaluate_all();
    std::map<std::string, Elements> tensors;
    for (const Slot& slot : slots(call)) {
        for (Index i = 0; i < element_count(slot.shape); ++i) {
            tensors[slot.name].push_back(definition.element(slot, i));
        }
    }
    return tensors;
}

bool agree(DoubleDouble a, DoubleDouble b) {
    return std::abs((a - b).high) <= 1e-18 * (1 + std::abs(a.high));
}

} // namespace

TEST_CASE("the catalogue has its 74 ops") { CHECK(catalogue().size() == 74); }

TEST_CASE("finite differences at 50 digits confirm the mechanical derivatives") {
    for_each_case([](const Case& spec) {
        if (spec.op == "cast") {
            return; // A staircase, whose gradient is a convention.
        }
        constexpr double step = 0x1p-38;
        const Call call = resolve(spec, DType::fp64);
        const Frame data = draw_data(spec, call, 0).frame;
        auto centre = defined(call, data, 0);
        auto above = defined(call, data, step);
        auto below = defined(call, data, -step);
        DoubleDouble along_directions;
        DoubleDouble against_upstream;
        for (const Slot& slot : slots(call)) {
            const bool is_jvp = slot.kind == Slot::Kind::jvp;
            const std::string lower =
                is_jvp ? slot.name.substr(4) : "grad." + slot.name.substr(slot.name.find('.') + 1);
            for (Index i = 0; slot.order == 2 && i < element_count(slot.shape); ++i) {
                const DoubleDouble difference = (above[lower][i] - below[lower][i]) / (2 * step);
                CHECK_MESSAGE(agree(difference, centre[slot.name][i]), slot.name);
                if (is_jvp) {
                    against_upstream += difference * data.grad_outputs[slot.operand].at(i);
                } else {
                    along_directions += centre[lower][i] * data.directions[slot.operand].at(i);
                }
            }
        }
        CHECK(agree(along_directions, against_upstream));
    });
}

TEST_CASE("an element from the pieces that an op points to equals that from all of them") {
    for_each_case([](const Case& spec) {
        const Call call = resolve(spec, DType::fp64);
        const Frame data = draw_data(spec, call, 0).frame;
        auto whole = defined(call, data, 0);
        for (const Slot& slot : slots(call)) {
            for (Index i = 0; slot.order < 2 && i < element_count(slot.shape); ++i) {
                CHECK_MESSAGE(agree(define_element(call, data, slot, i, 1'000'000).value(),
                                    whole[slot.name][i]),
                              slot.name);
            }
        }
    });
}

TEST_CASE("both passes at once give the values and budgets of one after the other") {
    int shortcuts = 0;
    for_each_case([&](const Case& spec) {
        const Call call = resolve(spec, DType::bf16);
        const Data data = draw_data(spec, call, 0);
        if (!run_both_passes(Arithmetic::plain(call.dtype), call, data.frame, {})) {
            return;
        }
        ++shortcuts;
        const Precision precision = precision_for({}, call.op, call.dtype, 0);
        const Evaluation apart({call, data}, 0, precision);
        const auto together = apart.run_with_gradients().value();
        for (const int order : {0, 1}) {
            const std::vector<Acceptable>& got = together.at(order);
            const std::vector<Acceptable> want = apart.of_order(order).run();
            REQUIRE(got.size() == want.size());
            for (std::size_t i = 0; i < want.size(); ++i) {
                CHECK(std::ranges::equal(got[i].bounds->value, want[i].bounds->value));
                CHECK(std::ranges::equal(got[i].bounds->worst, want[i].bounds->worst));
                CHECK(std::ranges::equal(got[i].bounds->variance, want[i].bounds->variance));
            }
        }
    });
    CHECK(shortcuts > 0);
}

TEST_CASE("the cpu kernels pass, and fail when any one order is 5% off") {
    for_each_case([](const Case& spec) {
        for (const DType dtype : floating_dtypes) {
            INFO(name(dtype));
            const Result right = check(spec, dtype, *cpu_device());
            CHECK_MESSAGE(right.status == Status::pass, right.message);
            for (int order = 0; order <= 2; ++order) {
                INFO("order ", order);
                const auto too_large = [order](int pass, const Call& call, Frame& frame) {
                    for (const Slot& slot : slots(call)) {
                        if (pass == order && slot.order == order) {
                            // fp8 would round 5% away.
                            const double factor = is_fp8(slot.dtype) ? 1.3 : 1.05;
                            map_values(frame[slot], [factor](double x) { return x * factor; });
                        }
                    }
                };
                CHECK(check_tampered(spec, dtype, too_large, {.policy = tier_policy(Tier::strict)})
                          .status == Status::fail);
                // At the default tier, attention's second order may have five bf16 roundings in a
                // row.
                const Result by_default = check_tampered(spec, dtype, too_large);
                if (spec.op == "attention" && dtype == DType::bf16 && order == 2 &&
                    by_default.status == Status::pass) {
                    CHECK(tensor_of(by_default, "jvp.y").sensitivity > 0.04);
                } else {
                    CHECK(by_default.status == Status::fail);
                }
            }
        }
    });
}

TEST_CASE("the cpu kernels stay finite and accurate at large magnitudes") {
    for_each_case([](Case spec) {
        const std::string& family = find_op(spec.op)->info().family;
        // Products and powers of large numbers really overflow.
        if (family == "product" || family == "attention" || spec.op == "prod" || spec.op == "pow") {
            return;
        }
        for (const DType dtype : floating_dtypes) {
            for (const double magnitude : {12.0, 100.0, 800.0,
                                           dtype == DType::fp16   ? 3e4
                                           : dtype == DType::fp64 ? 1e200
                                                                  : 1e30}) {
                TensorSpec& x = spec.inputs[spec.op == "where" ? 1 : 0].tensors[0];
                x.source = TensorSpec::Source::uniform;
                x.first =
                    resolve(spec, dtype).inputs[0].domain.low > -1 ? magnitude / 2 : -magnitude;
                x.second = magnitude;
                const Result result = check(spec, dtype, *cpu_device());
                INFO(name(dtype), " at ", magnitude, ": ", result.message);
                // Rounding may swamp such data, but no element may leave its budget.
                REQUIRE_FALSE(result.tensors.empty());
                for (const TensorResult& tensor : result.tensors) {
                    const bool swamped = tensor.message.find("rounding") != std::string::npos;
                    CHECK(tensor.status == (swamped ? Status::inconclusive : Status::pass));
                }
            }
        }
    });
}

TEST_CASE("the cpu kernels pass under masks and on rows of 100,000 elements") {
    const std::string masked = R"({"values": [["-inf", 0.5, "-inf", -1], [2, "-inf", 1, 0]]})";
    std::vector<std::string> cases{
        R"("op": "cross_entropy", "inputs": {"logits": )" + masked +
            R"(, "target": {"dtype": "int64", "values": [1, 3]}})",
        R"("op": "attention", "inputs": {"q": {"shape": [1, 2, 2, 4]}, "k": {"shape": [1, 1, 4, 4]}, "v": {"shape": [1, 1, 4, 3]}, "mask": )" +
            masked + "}",
        R"("op": "attention", "inputs": {"q": {"shape": [1, 1, 2, 4]}, "k": {"shape": [1, 1, 2, 4]}, "v": {"shape": [1, 1, 2, 3]},
            "mask": {"values": [["-inf", "-inf"], [0, 1]]}})"};
    for (const std::string op : {"softmax", "log_softmax", "logsumexp", "max"}) {
        cases.push_back(R"("op": ")" + op + R"(", "inputs": {"x": )" + masked + "}");
    }
    for (const std::string op : {"softmax", "log_softmax", "logsumexp", "layer_norm", "rms_norm",
                                 "var", "mean", "cumsum"}) {
        cases.push_back(R"("op": ")" + op +
                        R"(", "inputs": {"x": {"shape": [1, 100000], "uniform": [0, 1]}})");
    }
    for (const std::string& keys : cases) {
        for (const DType dtype : floating_dtypes) {
            const Result result = check(case_of(keys), dtype, *cpu_device());
            CHECK_MESSAGE(result.status == Status::pass, keys, " in ", name(dtype), ": ",
                          result.message);
        }
    }
}
