#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// The share of the k-th of n tied inputs.
using Sharing = std::function<double(Index k, Index n)>;

/// Gives `max` over the last axis, and `maximum`, these shares in both derivative passes.
Tampered::Tamper sharing(const Sharing& share) {
    return [share](int pass, const Call& call, Frame& frame) {
        const bool binary = call.op == "maximum";
        if (pass == 0 || (!binary && call.op != "max")) {
            return;
        }
        const Index length = binary ? 2 : call.shape("x").back();
        for (Index lane = 0; lane < frame.outputs[0].size(); ++lane) {
            const auto input = [&](Index j) { return binary ? j : 0; };
            const auto position = [&](Index j) { return binary ? lane : lane * length + j; };
            std::vector<double> x;
            for (Index j = 0; j < length; ++j) {
                x.push_back(frame.inputs[input(j)].at(position(j)));
            }
            const double largest = std::ranges::max(x);
            const Index tied = std::ranges::count(x, largest);
            double jvp = 0;
            for (Index j = 0, k = 0; j < length; ++j) {
                const double weight = x[j] < largest ? 0 : tied == 1 ? 1 : share(k++, tied);
                if (pass == 1) {
                    frame.grads[input(j)].set(position(j), weight * frame.grad_outputs[0].at(lane));
                } else {
                    jvp += weight * frame.directions[input(j)].at(position(j));
                }
            }
            if (pass == 2) {
                frame.jvps[0].set(lane, jvp);
            }
        }
    };
}

const std::vector<Sharing> right_ways{
    [](Index k, Index) { return k == 0 ? 1 : 0; },
    [](Index k, Index n) { return k == n - 1 ? 1 : 0; },
    [](Index, Index n) { return 1 / static_cast<double>(n); },
    [](Index k, Index n) { return static_cast<double>(2 * k + 1) / static_cast<double>(n * n); },
};
const Sharing whole = [](Index, Index) { return 1; };
const Sharing nothing = [](Index, Index) { return 0; };

const Sharing one_whole = [](Index k, Index n) { return k == 0 ? 1 : 1 / static_cast<double>(n); };
const Sharing one_equal = [](Index k, Index n) { return k == 0 ? 1 / static_cast<double>(n) : 0; };

const std::string few_values = R"({"shape": [24, 6], "randint": [-1, 3]})";
const std::string max_of_h =
    R"({"op": "max", "inputs": {"x": "h"}, "attrs": {"axis": -1}, "as": "m"}, )"
    R"({"op": "tanh", "inputs": {"x": "m"}, "as": "y"}])";
const std::vector<std::string> graphs{
    R"("inputs": {"x": )" + few_values +
        R"(}, "graph": [{"op": "sigmoid", "inputs": {"x": "x"}, "as": "h"}, )" + max_of_h,
    R"("inputs": {"x": )" + few_values +
        R"(}, "graph": [{"op": "abs", "inputs": {"x": "x"}, "as": "h"}, )" + max_of_h,
    R"("inputs": {"x": {"shape": [24, 3]}, "w": {"values": [[0.3, -0.2, 0.5], [0.3, -0.2, 0.5], [0.1, 0.4, -0.3]]}}, )"
    R"("graph": [{"op": "linear", "inputs": {"x": "x", "w": "w"}, "as": "h"}, )" +
        max_of_h,
    R"("inputs": {"a": )" + few_values + R"(, "b": )" + few_values +
        R"(}, "graph": [{"op": "maximum", "inputs": {"a": "a", "b": "b"}, "as": "m"}, )"
        R"({"op": "softmax", "inputs": {"x": "m"}, "as": "y"}])",
};

} // namespace

TEST_CASE("tied maxima may share a gradient in any way that keeps its sum") {
    const Case spec = case_of(
        R"("op": "max", "order": 1, "inputs": {"x": {"values": [2, 1, 2, 2]}}, "grad_outputs": {"y": {"constant": 1}})");
    const auto with = [&](const std::vector<double>& shares) {
        return check_tampered(spec, DType::bf16, [&](int pass, const Call&, Frame& frame) {
            if (pass == 1) {
                frame.grads[0].write(0, shares);
            }
        });
    };
    CHECK(with({1, 0, 0, 0}).status == Status::pass);
    CHECK(with({0.25, 0, 0.25, 0.5}).status == Status::pass);
    CHECK(tensor_of(with({1, 0, 1, 1}), "grad.x").rule == "tie");
    CHECK(tensor_of(with({0, 0, 0, 0}), "grad.x").rule == "tie");
    CHECK(tensor_of(with({0.5, 0.5, 0, 0}), "grad.x").rule == "element");
}

TEST_CASE("the jvp of tied maxima is held to their directions") {
    for (const std::string& keys :
         {R"("op": "max", "attrs": {"axis": -1}, "inputs": {"x": )" + few_values + "}",
          R"("op": "maximum", "inputs": {"a": )" + few_values + R"(, "b": )" + few_values + "}"}) {
        for (const DType dtype : floating_dtypes) {
            INFO(keys, name(dtype));
            const auto jvp = [&](const Sharing& share) {
                return tensor_of(check_tampered(case_of(keys), dtype, sharing(share)), "jvp.y")
                    .status;
            };
            for (const Sharing& share : right_ways) {
                CHECK(jvp(share) == Status::pass);
            }
            CHECK(jvp(whole) == Status::fail);
            CHECK(jvp(nothing) == Status::fail);
        }
    }
}

TEST_CASE("inside a graph, too, the shares of a tie must add up") {
    for (const std::string& keys : graphs) {
        for (const DType dtype : floating_dtypes) {
            INFO(keys, name(dtype));
            for (std::uint64_t seed = 0; seed < 3; ++seed) {
                for (const Sharing& share : right_ways) {
                    const Result result =
                        check_tampered(case_of(keys), dtype, sharing(share), {.seed = seed});
                    CHECK(tensor_of(result, "y").status == Status::pass);
                    for (const TensorResult& tensor : result.tensors) {
                        // The range of the shares may be too wide a part of a derivative.
                        CHECK(tensor.compared == tensor.elements);
                        CHECK(tensor.status ==
                              (tensor.sensitivity > 0.25 ? Status::inconclusive : Status::pass));
                    }
                }
            }
            for (const Sharing& share : {whole, nothing, one_whole, one_equal}) {
                CHECK(check_tampered(case_of(keys), dtype, sharing(share), {.order = 1}).status ==
                      Status::fail);
            }
        }
    }
}

TEST_CASE("a NaN elsewhere in a graph does not let wrong shares pass") {
    const auto with_last = [](const std::string& last) {
        const Case spec =
            case_of(R"("order": 1, "inputs": {"x": {"values": [[0, 0], [0, )" + last +
                    R"(]]}}, "graph": [{"op": "exp", "inputs": {"x": "x"}, "as": "h"}, )"
                    R"({"op": "max", "inputs": {"x": "h"}, "attrs": {"axis": -1}, "as": "y"}])");
        return check_tampered(spec, DType::fp32,
                              [](int pass, const Call& call, Frame& frame) {
                                  if (pass == 1 && call.op == "max") {
                                      frame.grads[0].write(
                                          0, std::vector(2, frame.grad_outputs[0].at(0)));
                                  }
                              })
            .status;
    };
    CHECK(with_last("-1") == Status::fail);
    CHECK(with_last(R"("nan")") == Status::inconclusive);
}

TEST_CASE("the shares of a jvp may be stored from the saved tier on") {
    const Case spec = case_of(R"("op": "max", "inputs": {"x": {"shape": [15], "constant": 1}}, )"
                              R"("directions": {"x": {"constant": 1.5}})");
    const auto stored_shares = [](int pass, const Call&, Frame& frame) {
        if (pass == 2) {
            frame.jvps[0].set(0, 15 * round_to(DType::bf16, 1.0 / 15) * 1.5);
        }
    };
    CHECK(check_tampered(spec, DType::bf16, stored_shares).status == Status::pass);
    CHECK(check_tampered(spec, DType::bf16, stored_shares, {.policy = tier_policy(Tier::strict)})
              .status == Status::fail);
}
