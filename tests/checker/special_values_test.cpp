// Overflows, infinite inputs and ties: where more than one result is right, and where not.

#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <cmath>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

Status recorded(const std::string& keys) { return check_recorded(case_of(keys)).status; }

} // namespace

TEST_CASE("a gradient may overflow where the output does, and nowhere else") {
    const Case spec = case_of(
        R"("op": "exp", "order": 1, "inputs": {"x": {"values": [89, 88, 1]}}, "grad_outputs": {"y": {"constant": 0.125}})");
    const auto with = [&](Index position, double gradient) {
        return check_tampered(spec, DType::fp32,
                              [=](int pass, const Call&, Frame& frame) {
                                  if (pass == 1) {
                                      frame.grads[0].set(position, gradient);
                                  }
                              })
            .status;
    };
    CHECK(with(0, INFINITY) == Status::pass);
    CHECK(with(0, std::exp(89.0) / 8) == Status::pass);
    CHECK(with(0, -INFINITY) == Status::fail);
    CHECK(with(0, 1e38) == Status::fail);
    CHECK(with(1, INFINITY) == Status::fail);
}

TEST_CASE("an overflow excuses only the derivatives that are formed from it") {
    const auto quotient = [](const std::string& gradient) {
        return recorded(
            R"("op": "div", "dtypes": ["fp16"], "inputs": {"a": {"values": [60000, 1]}, )"
            R"("b": {"values": [0.5, 1]}}, "grad_outputs": {"y": {"constant": 0.125}}, )"
            R"("recorded": {)" +
            gradient + "}");
    };
    CHECK(quotient(R"("grad.b": {"values": ["-inf", -0.125]})") == Status::pass);
    CHECK(quotient(R"("grad.b": {"values": ["nan", -0.125]})") == Status::fail);
    CHECK(quotient(R"("grad.a": {"values": ["inf", 0.125]})") == Status::fail);
    CHECK(recorded(R"("op": "var", "dtypes": ["fp16"], "inputs": {"x": {"values": [-400, 400]}}, )"
                   R"("grad_outputs": {"y": {"constant": 1}}, )"
                   R"("recorded": {"grad.x": {"values": ["-inf", "inf"]}})") == Status::fail);
}

TEST_CASE("a pole that no kink masks excuses nothing, in a graph as in an op") {
    const auto gradient = [](const std::string& values) {
        return recorded(
            R"("dtypes": ["fp32"], "inputs": {"x": {"values": [0, 1]}}, "graph": [)"
            R"({"op": "log", "inputs": {"x": "x"}, "as": "h"}, )"
            R"({"op": "neg", "inputs": {"x": "h"}, "as": "y"}], )"
            R"("grad_outputs": {"y": {"constant": 1}}, "recorded": {"grad.x": {"values": )" +
            values + "}}");
    };
    CHECK(gradient(R"(["-inf", -1])") == Status::pass);
    CHECK(gradient("[-7, -1]") == Status::fail);
    CHECK(gradient(R"(["nan", -1])") == Status::fail);
}

TEST_CASE("a partial sum that overflows is never a pass, and fails below the split tier") {
    const auto overflowing = [](const std::string& values, Tier tier) {
        const Case spec =
            case_of(R"("op": "sum", "order": 0, "inputs": {"x": {"values": )" + values + "}}");
        return check_tampered(
                   spec, DType::fp16,
                   [](int, const Call&, Frame& frame) { frame.outputs[0].set(0, INFINITY); },
                   {.policy = tier_policy(tier)})
            .status;
    };
    CHECK(overflowing("[40000, 40000, -40000]", Tier::split) == Status::inconclusive);
    CHECK(overflowing("[40000, 40000, -40000]", Tier::eager) == Status::fail);
    CHECK(overflowing("[400, 400, -400]", Tier::split) == Status::fail);
}

TEST_CASE("at the split tier, a NaN fails where no partial sum can overflow") {
    const auto sum_of_ones = [](int count, const std::string& got) {
        return recorded(R"("op": "sum", "dtypes": ["fp16"], "tolerance": "split", "inputs": {"x": )"
                        R"({"constant": 1, "shape": [)" +
                        std::to_string(count) + R"(]}}, "recorded": {"y": {"values": ")" + got +
                        R"("}})");
    };
    CHECK(sum_of_ones(2000, "nan") == Status::fail);
    CHECK(sum_of_ones(30000, "inf") == Status::fail);
    CHECK(sum_of_ones(60000, "-inf") == Status::fail);
}

TEST_CASE("an infinite input is no overflow") {
    for (const std::string dtype : {"fp64", "fp32"}) {
        CHECK(recorded(R"("op": "relu", "dtypes": [")" + dtype +
                       R"("], "inputs": {"x": {"values": ["inf"]}}, "grad_outputs": {"y": )"
                       R"({"constant": 0.5}}, "recorded": {"grad.x": {"values": ["inf"]}})") ==
              Status::fail);
    }
}

TEST_CASE("a weight that is not finite may be skipped over the padding, and nowhere else") {
    const auto padded = [](const std::string& weight, const std::string& y) {
        return recorded(R"("op": "conv1d", "dtypes": ["fp32"], "attrs": {"padding": 1}, "inputs": )"
                        R"({"x": {"values": [[[1, 1, 1]]]}, "w": {"values": [[[")" +
                        weight + R"(", 1, 2]]]}}, "recorded": {"y": {"values": )" + y + "}}");
    };
    CHECK(padded("inf", R"([[["nan", "inf", "inf"]]])") == Status::pass);
    CHECK(padded("inf", R"([[[3, "inf", "inf"]]])") == Status::inconclusive);
    CHECK(padded("inf", R"([[[3, 3, "inf"]]])") == Status::fail);
    CHECK(padded("nan", R"([[[3, "nan", "nan"]]])") == Status::inconclusive);
    CHECK(padded("nan", R"([[[3, "nan", 1]]])") == Status::fail);
    CHECK(padded("nan", R"([[[3, 3, "nan"]]])") == Status::fail);
}

TEST_CASE("an infinite score makes a softmax NaN, and a log-sum-exp infinite") {
    const std::string row = R"("dtypes": ["fp32"], "inputs": {"x": {"values": ["inf", 1, 2]}}, )";
    CHECK(recorded(row +
                   R"("op": "softmax", "recorded": {"y": {"values": ["nan", "nan", "nan"]}})") ==
          Status::pass);
    CHECK(recorded(row + R"("op": "logsumexp", "recorded": {"y": {"values": "inf"}})") ==
          Status::pass);
}

TEST_CASE("one of very many tied maxima may take the whole gradient, and no more") {
    const Case spec = case_of(
        R"("op": "max", "order": 1, "inputs": {"x": {"shape": [200000], "constant": 100}})");
    const auto to_first = [&](double factor) {
        return check_tampered(spec, DType::fp64,
                              [factor](int pass, const Call&, Frame& frame) {
                                  if (pass == 1) {
                                      map_values(frame.grads[0], [](double) { return 0.0; });
                                      frame.grads[0].set(0, factor * frame.grad_outputs[0].at(0));
                                  }
                              })
            .status;
    };
    CHECK(to_first(1) == Status::pass);
    CHECK(to_first(1.000001) == Status::fail);
}

TEST_CASE("no tied maximum takes a negative share") {
    const auto shared = [](const std::string& shares) {
        return recorded(
            R"("op": "max", "dtypes": ["fp32"], "inputs": {"x": {"values": [1, 1, 1, 1]}},)"
            R"("grad_outputs": {"y": {"constant": 1}}, "recorded": {"grad.x": {"values": )" +
            shares + "}}");
    };
    CHECK(shared("[0.75, 0, 0.25, 0]") == Status::pass);
    CHECK(shared("[1, 1, -0.5, -0.5]") == Status::fail);
}

TEST_CASE("nor does one in windows that overlap") {
    // Two windows: the first three inputs, and the last three.
    const auto shared = [](const std::string& upstream, const std::string& shares) {
        return recorded(
            R"("op": "max_pool2d", "dtypes": ["fp32"], "attrs": {"kernel": [1, 3], "stride": 2}, )"
            R"("inputs": {"x": {"shape": [1, 1, 1, 5], "constant": 0}}, )"
            R"("grad_outputs": {"y": {"values": )" +
            upstream + R"(}}, "recorded": {"grad.x": {"values": )" + shares + "}}");
    };
    CHECK(shared("[1, 1]", "[0, 0, 2, 0, 0]") == Status::pass);
    CHECK(shared("[1, 1]", "[0.5, 0.25, 0.5, 0, 0.75]") == Status::pass);
    CHECK(shared("[1, 1]", "[1, 0.25, -0.25, 0.5, 0.5]") == Status::fail);
    CHECK(shared("[1, 1]", "[1, 1, 0, 0, 0]") == Status::fail);
    CHECK(shared("[1, -2]", "[0, 0, -1, 0, 0]") == Status::pass);
    CHECK(shared("[1, -2]", "[0.5, 0, 0, -1, -0.5]") == Status::pass);
    CHECK(shared("[1, -2]", "[1, 1, -2, -1, 0]") == Status::fail);
}

TEST_CASE("the jvp of a tie lies between its directions") {
    const auto jvp = [](const std::string& value) {
        return recorded(
            R"("op": "max", "dtypes": ["fp32"], "inputs": {"x": {"values": [1, 1, 1]}}, )"
            R"("directions": {"x": {"values": [1, 1, 4]}}, "recorded": {"jvp.y": {"values": )" +
            value + "}}");
    };
    CHECK(jvp("1") == Status::pass);
    CHECK(jvp("4") == Status::pass);
    CHECK(jvp("0.5") == Status::fail);
}

TEST_CASE("a value that overflows between two nodes fails neither, and hides no other element") {
    const Case spec = case_of(
        R"("inputs": {"x": {"values": [1, 2, 12]}}, "graph": [)"
        R"({"op": "exp", "inputs": {"x": "x"}, "as": "h"}, {"op": "log", "inputs": {"x": "h"}, "as": "y"}])");
    CHECK(check(spec, DType::bf16, *cpu_device()).status == Status::pass);
    CHECK(check(spec, DType::fp16, *cpu_device()).status == Status::inconclusive);
    for (const double wrong : {3.0, std::nan("")}) {
        CHECK(check_tampered(spec, DType::fp16, [wrong](int pass, const Call& call, Frame& frame) {
                  if (pass == 0 && call.op == "log") {
                      frame.outputs[0].set(1, wrong);
                  }
              }).status == Status::fail);
    }
}

TEST_CASE("a kink may mask the infinite slope of a pole behind it, or multiply it by zero") {
    const Case spec = case_of(
        R"("order": 1, "inputs": {"x": {"values": [-1, 0, 4]}}, "graph": [)"
        R"({"op": "relu", "inputs": {"x": "x"}, "as": "h"}, {"op": "sqrt", "inputs": {"x": "h"}, "as": "y"}])");
    const auto with_zeros = [&](std::size_t count) {
        return check_tampered(spec, DType::fp32,
                              [count](int pass, const Call& call, Frame& frame) {
                                  if (pass == 1 && call.op == "relu") {
                                      frame.grads[0].write(0, std::vector<double>(count));
                                  }
                              })
            .status;
    };
    CHECK(with_zeros(0) == Status::inconclusive);
    CHECK(with_zeros(2) == Status::inconclusive);
    CHECK(with_zeros(3) == Status::fail);
}

TEST_CASE("a plain tolerance holds at each end of a kink's range") {
    const auto slope = [](const std::string& value) {
        return recorded(
            R"("op": "abs", "dtypes": ["fp32"], "tolerance": "pytorch", "order": 1, )"
            R"("inputs": {"x": {"values": [0]}}, "grad_outputs": {"y": {"values": [1000]}}, )"
            R"("recorded": {"grad.x": {"values": [)" +
            value + "]}}");
    };
    CHECK(slope("1000.001") == Status::pass);
    CHECK(slope("1000.01") == Status::fail);
}

TEST_CASE("the sign of a zero decides the sign at a pole") {
    for (const char* dtype : {"fp64", "fp32", "fp16", "bf16"}) {
        const auto with = [dtype](const std::string& y) {
            return recorded(R"("op": "rsqrt", "order": 0, "dtypes": [")" + std::string(dtype) +
                            R"("], "inputs": {"x": {"values": [-0.0, 0, 4]}}, )"
                            R"("recorded": {"y": {"values": [")" +
                            y + R"(", "inf", 0.5]}})");
        };
        CHECK(with("-inf") == Status::pass);
        CHECK(with("inf") == Status::fail);
    }
}

TEST_CASE("a pole inside a graph does not set the oracle against its definition") {
    const Case spec = case_of(
        R"("order": 0, "inputs": {"x": {"values": [0, 2]}, "one": {"values": [1, 1]}}, "graph": [)"
        R"({"op": "neg", "inputs": {"x": "x"}, "as": "h"}, )"
        R"({"op": "div", "inputs": {"a": "one", "b": "h"}, "as": "q"}, )"
        R"({"op": "tanh", "inputs": {"x": "q"}, "as": "y"}])");
    const Case in_softmax = case_of(R"("order": 0, "inputs": {"x": {"values": [1, 0]}}, "graph": [)"
                                    R"({"op": "rsqrt", "inputs": {"x": "x"}, "as": "h"}, )"
                                    R"({"op": "softmax", "inputs": {"x": "h"}, "as": "y"}])");
    for (const DType dtype : {DType::fp64, DType::fp32}) {
        CHECK(check(spec, dtype, *cpu_device()).status == Status::pass);
        CHECK_FALSE(check(in_softmax, dtype, *cpu_device()).checker_error);
    }
}

TEST_CASE("a rounding between two nodes may reach the edge of a domain") {
    const Case spec = case_of(R"("order": 0, "inputs": {"x": {"values": [0.01, 1]}}, "graph": [)"
                              R"({"op": "cos", "inputs": {"x": "x"}, "as": "c"}, )"
                              R"({"op": "log", "inputs": {"x": "c"}, "as": "h"}, )"
                              R"({"op": "log", "inputs": {"x": "h"}, "as": "y"}])");
    CHECK(check(spec, DType::bf16, *cpu_device()).status == Status::inconclusive);
    for (const Index position : {0, 1}) {
        CHECK(check_tampered(spec, DType::bf16, [position](int, const Call& call, Frame& frame) {
                  if (call.op == "log") {
                      frame.outputs[0].set(position, 1);
                  }
              }).status == Status::fail);
    }
}
