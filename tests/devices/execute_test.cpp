#include "base/core/layout.hpp"
#include "checker/run/execute.hpp"
#include "checker/run/guarded.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <random>
#include <set>

using namespace gradcheck;

namespace {

using Pass = std::function<void(const Call&, int, Frame&)>;

/// Runs every op by one function.
class TestDevice final : public Device {
  public:
    explicit TestDevice(Pass pass) : pass_(std::move(pass)) {}

    [[nodiscard]] const DeviceInfo& info() const override { return declared; }
    Support supports(const Call& /*call*/) override { return answer; }
    std::unique_ptr<Kernel> prepare(const Call& call) override {
        struct Bound final : Kernel {
            Bound(const Pass& pass, const Call& call) : pass(pass), call(call) {}
            void run(int number, Frame& frame) override { pass(call, number, frame); }
            const Pass& pass;
            const Call& call;
        };
        return std::make_unique<Bound>(pass_, call);
    }

    DeviceInfo declared{.name = "test"};
    Support answer{.order = 2, .strides = true, .output_strides = true};

  private:
    Pass pass_;
};

Operand operand(const std::string& name, DType dtype, const Shape& shape, Memory memory = {}) {
    return {.name = name,
            .port = name,
            .dtype = dtype,
            .shape = shape,
            .differentiated = true,
            .memory = std::move(memory)};
}

Call copy_call(DType dtype, const Shape& shape, const Memory& memory = {}) {
    return {.op = "copy",
            .dtype = dtype,
            .order = 2,
            .inputs = {operand("x", dtype, shape, memory)},
            .outputs = {operand("y", dtype, shape, memory)}};
}

Call fp8_copy_call(DType fp8, const Shape& shape) {
    Call call = copy_call(fp8, shape);
    call.dtype = DType::bf16;
    return call;
}

void copy(const Call& /*call*/, int pass, Frame& frame) {
    if (pass == 0) {
        frame.outputs[0].copy_from(frame.inputs[0]);
    } else if (pass == 1) {
        frame.grads[0].copy_from(frame.grad_outputs[0]);
    } else {
        frame.jvps[0].copy_from(frame.directions[0]);
        frame.grads2[0].copy_from(Tensor::filled(frame.jvps[0].dtype(), frame.jvps[0].shape(), 0));
    }
}

/// Small integers from `first` on, which repeat every `period` elements.
Tensor counting(const Operand& like, Index first, Index period = 97) {
    Tensor tensor(like.dtype, like.shape);
    for (Index i = 0; i < tensor.size(); ++i) {
        tensor.set(i, static_cast<double>(first + (i % period)));
    }
    return tensor;
}

Frame data_for(const Call& call, Index period = 97) {
    return {.inputs = {counting(call.inputs[0], 1, period)},
            .grad_outputs = {counting(call.outputs[0], 2, period)},
            .directions = {counting(call.inputs[0], 3, period)}};
}

/// The element `offset` places from the tensor's first, wherever that is.
Tensor beside(const Tensor& tensor, Index offset) { return {tensor, {}, {}, offset}; }

void multiply(const Call& /*call*/, int pass, Frame& f) {
    const double a = f.inputs[0].at(0);
    const double b = f.inputs[1].at(0);
    if (pass == 0) {
        f.outputs[0].set(0, a * b);
    } else if (pass == 1) {
        f.grads[0].set(0, f.grad_outputs[0].at(0) * b);
        f.grads[1].set(0, f.grad_outputs[0].at(0) * a);
    } else {
        f.grads2[0].set(0, f.grad_outputs[0].at(0) * f.directions[1].at(0));
        f.grads2[1].set(0, f.grad_outputs[0].at(0) * f.directions[0].at(0));
        f.jvps[0].set(0, (f.directions[0].at(0) * b) + (a * f.directions[1].at(0)));
    }
}

/// y = (x * x) * x, and an input that nothing uses.
Call cube_graph(std::string name) {
    const auto scalar = [](const char* port) { return operand(port, DType::fp32, {}); };
    const Call product{.op = "mul",
                       .dtype = DType::fp32,
                       .order = 2,
                       .inputs = {scalar("a"), scalar("b")},
                       .outputs = {scalar("y")}};
    return {.op = std::move(name),
            .dtype = DType::fp32,
            .order = 2,
            .inputs = {scalar("x"), scalar("unused")},
            .outputs = {scalar("y")},
            .nodes = {{"square", product, {0, 0}, 2}, {"cube", product, {2, 0}, 3}},
            .output_values = {3}};
}

} // namespace

TEST_CASE("a right kernel raises no alarm in any dtype, shape or layout") {
    std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
    for (int trial = 0; trial < 400; ++trial) {
        Shape shape(random() % 5);
        Memory memory{static_cast<Memory::Kind>(trial % 5)};
        for (Index& size : shape) {
            size = static_cast<Index>(random() % 5);
            if (memory.kind == Memory::Kind::permuted) {
                memory.axes.insert(memory.axes.begin() +
                                       static_cast<Index>(random() % (memory.axes.size() + 1)),
                                   std::ssize(memory.axes));
            }
        }
        const Call call = copy_call(floating_dtypes.at(random() % 4), shape, memory);
        const Frame data = data_for(call, memory.kind == Memory::Kind::broadcast ? 1 : 97);
        TestDevice device([&](const Call& given, int pass, Frame& frame) {
            CHECK(frame.inputs[0].strides() == lay_out(shape, memory).strides);
            copy(given, pass, frame);
        });
        const Execution done = execute(device, call, data, trial % 2 == 0);
        REQUIRE(done.order == 2);
        CHECK(done.violations.empty());
        CHECK(done.frame.grads[0].is_contiguous());
        CHECK(done.frame.outputs[0].values() == data.inputs[0].values());
        CHECK(done.frame.grads[0].values() == data.grad_outputs[0].values());
        CHECK(done.frame.jvps[0].values() == data.directions[0].values());
    }
}

TEST_CASE("a write to any element around a result or in its gaps is seen") {
    for (const DType dtype : floating_dtypes) {
        const Call call = copy_call(dtype, {2, 3});
        const Layout layout = lay_out({2, 3}, {Memory::Kind::strided});
        const std::set<Index> own{0, 2, 4, 7, 9, 11};
        REQUIRE(layout.strides == Shape{7, 2});
        for (Index offset = -300; offset < 300; ++offset) {
            TestDevice device([&](const Call& given, int pass, Frame& frame) {
                if (pass == 1) {
                    beside(frame.grads[0], offset).set(0, 0);
                }
                copy(given, pass, frame);
            });
            const auto found = execute(device, call, data_for(call), true).violations;
            REQUIRE(found.size() == (own.contains(offset) ? 0 : 1));
            CHECK((found.empty() || (found[0].kind == "out_of_bounds" &&
                                     found[0].tensor == "grad.x" && found[0].order == 1)));
        }
    }
}

TEST_CASE("the last of many elements is checked too") {
    for (const DType dtype : floating_dtypes) {
        const Call call = copy_call(dtype, {300'001});
        TestDevice device([](const Call& /*call*/, int /*pass*/, Frame& frame) {
            const auto head = [](const Tensor& all) { return Tensor(all, {300'000}, {1}, 0); };
            head(frame.outputs[0]).copy_from(head(frame.inputs[0]));
            frame.inputs[0].set(300'000, -1);
        });
        device.answer.order = 0;
        const Frame data{.inputs = {Tensor::filled(dtype, {300'001}, 1)}};
        const auto found = execute(device, call, data).violations;
        REQUIRE(found.size() == 2);
        CHECK(found[0].message ==
              "the forward pass modified input x: 1 of 300001 elements, the first at [300000]");
        CHECK(found[1].message ==
              "the forward pass left y unwritten: 1 of 300001 elements, the first at [300000]");
        CHECK(data.inputs[0].at(300'000) == 1);
    }
}

TEST_CASE("a write through a pointer kept from the forward pass is seen, once") {
    const Call call = copy_call(DType::fp32, {4});
    Tensor kept;
    TestDevice device([&](const Call& given, int pass, Frame& frame) {
        copy(given, pass, frame);
        if (pass == 0) {
            kept = frame.inputs[0];
        } else {
            CHECK(kept.at(2) == 3);
            kept.set(2, 0);
        }
    });
    std::vector<Violation> found;
    Frame frame = data_for(call);
    const auto kernel = checked_kernel(device, call, found);
    for (const int pass : {0, 1, 1, 1}) {
        kernel->run(pass, frame);
    }
    REQUIRE(found.size() == 1);
    CHECK(found[0].kind == "input_modified");
}

TEST_CASE("tensors are contiguous unless the device takes strides and the data allows them") {
    TestDevice device([](const Call& given, int pass, Frame& frame) {
        CHECK((frame.inputs[0].is_contiguous() && frame.outputs[0].is_contiguous()));
        copy(given, pass, frame);
    });
    const Call broadcast = copy_call(DType::fp32, {2, 3}, {Memory::Kind::broadcast});
    CHECK(execute(device, broadcast, data_for(broadcast)).frame.outputs[0].at(5) == 6);
    device.answer = {.order = 2};
    const Call strided = copy_call(DType::fp32, {2, 3}, {Memory::Kind::strided});
    CHECK(execute(device, strided, data_for(strided), true).order == 2);
}

TEST_CASE("an auxiliary output may be left out whole, but not in part") {
    Call call = copy_call(DType::bf16, {3});
    call.order = 0;
    call.outputs.push_back(
        {.name = "noise", .dtype = DType::bf16, .shape = {3}, .role = Operand::Role::auxiliary});
    for (Index written = 0; written <= 3; ++written) {
        TestDevice device([&](const Call& given, int pass, Frame& frame) {
            copy(given, pass, frame);
            frame.outputs[1].write(0, std::vector<double>(written, 1));
        });
        const Execution done = execute(device, call, data_for(call));
        CHECK(static_cast<bool>(done.frame.outputs[1]) == (written > 0));
        CHECK(done.violations.empty() == (written % 3 == 0));
    }
}

TEST_CASE("a pass that declines keeps the passes before it") {
    const Call call = copy_call(DType::fp64, {2});
    TestDevice device([](const Call& given, int pass, Frame& frame) {
        if (pass == 2) {
            throw Unsupported("once only");
        }
        copy(given, pass, frame);
    });
    const Execution done = execute(device, call, data_for(call));
    CHECK(done.order == 1);
    CHECK(done.reason == "once only");
    CHECK(done.frame.grads[0].at(1) == 3);
}

TEST_CASE("a graph runs node by node to second order") {
    TestDevice device(multiply);
    const auto number = [](double value) { return Tensor::filled(DType::fp32, {}, value); };
    const Frame data{.inputs = {number(2), number(9)},
                     .grad_outputs = {number(3)},
                     .directions = {number(5), number(9)}};
    const Execution done = execute(device, cube_graph("graph"), data);
    REQUIRE(done.order == 2);
    CHECK(done.violations.empty());
    CHECK(done.frame.outputs[0].at(0) == 8);
    CHECK(done.frame.grads[0].at(0) == 3 * 12);
    CHECK(done.frame.jvps[0].at(0) == 5 * 12);
    CHECK(done.frame.grads2[0].at(0) == 3 * 5 * 12);
    CHECK(done.frame.grads[1].at(0) == 0);
    CHECK(done.frame.grads2[1].at(0) == 0);

    TestDevice idle([](const Call& /*call*/, int /*pass*/, Frame& /*frame*/) {});
    CHECK(execute(idle, cube_graph("graph"), data)
              .violations.at(0)
              .message.starts_with("in node 'square' (mul), the forward pass left y unwritten"));
}

TEST_CASE("a named graph runs only where it is declared or expanded") {
    TestDevice device(multiply);
    const Call cube = cube_graph("cube");
    CHECK(support_for(device, cube).order == -1);
    device.declared.expands_named_graphs = true;
    device.answer = {.order = 1, .reason = "no more"};
    CHECK(support_for(device, cube).reason == "node 'square' (mul): no more");
    CHECK_FALSE(runs_fused(device, cube));
    device.declared.ops = {"cube", "graph"};
    CHECK(runs_fused(device, cube));
    CHECK_FALSE(runs_fused(device, cube_graph("graph")));
}

TEST_CASE("an fp8 result may hold any bits, NaNs included") {
    for (const DType dtype : {DType::e4m3, DType::e5m2}) {
        const Call call = fp8_copy_call(dtype, {256});
        const Tensor all(dtype, {256});
        for (Index i = 0; i < 256; ++i) {
            all.data()[i] = static_cast<std::byte>(i);
        }
        int runs = 0;
        TestDevice device([&](const Call& given, int pass, Frame& frame) {
            ++runs;
            copy(given, pass, frame);
        });
        device.answer.mixed = true;
        for (const bool strided : {false, true}) {
            const Execution done =
                execute(device, call, {.inputs = {all}, .grad_outputs = {all}, .directions = {all}},
                        strided);
            REQUIRE(done.order == 2);
            CHECK(done.violations.empty());
            CHECK(same_bits(done.frame.outputs[0], all));
            CHECK(same_bits(done.frame.grads[0], all));
            CHECK(same_bits(done.frame.jvps[0], all));
        }
        runs = 0;
        CHECK(execute(device, call, data_for(call)).violations.empty());
        CHECK(runs == 3); // Without a NaN, no pass runs twice.
    }
}

TEST_CASE("an fp8 element that is skipped or accumulated into is told from the kernel's own NaN") {
    for (const DType dtype : {DType::e4m3, DType::e5m2}) {
        const Call call = fp8_copy_call(dtype, {4});
        TestDevice device([](const Call& /*call*/, int /*pass*/, Frame& frame) {
            const Tensor& y = frame.outputs[0];
            y.data()[0] = std::byte{0xff};
            y.set(1, 1);
            y.set(3, y.at(3) + 1);
        });
        device.answer = {.order = 0, .mixed = true};
        const auto found = execute(device, call, data_for(call)).violations;
        REQUIRE(found.size() == 1);
        CHECK(found[0].message ==
              "the forward pass left y unwritten: 1 of 4 elements, the first at [2]");

        TestDevice adding([](const Call& /*call*/, int /*pass*/, Frame& frame) {
            const Tensor& y = frame.outputs[0];
            y.write(0, std::vector<double>{std::nan(""), 1, 1, y.at(3) + 1});
        });
        adding.answer = device.answer;
        const auto added = execute(adding, call, data_for(call)).violations;
        REQUIRE(added.size() == 1);
        CHECK(added[0].message == "the forward pass accumulated into y without clearing it: 1 of "
                                  "4 elements, the first at [3]");
    }
}

TEST_CASE("a write beside an fp8 tensor is seen, and a read beside one is NaN") {
    for (const DType dtype : {DType::e4m3, DType::e5m2}) {
        const Call call = fp8_copy_call(dtype, {3});
        for (const Index offset : {-1, 3}) {
            for (const double value : {0.0, 1.0, 20.0, std::nan("")}) {
                TestDevice device([&](const Call& given, int pass, Frame& frame) {
                    copy(given, pass, frame);
                    CHECK(std::isnan(beside(frame.inputs[0], offset).at(0)));
                    beside(frame.outputs[0], offset).set(0, value);
                });
                device.answer = {.order = 0, .mixed = true};
                const auto found = execute(device, call, data_for(call)).violations;
                REQUIRE(found.size() == 1);
                CHECK(found[0].kind == "out_of_bounds");
            }
        }
    }
}

TEST_CASE("each tensor has its own dtype, on a device that declares mixed ones") {
    Call call = copy_call(DType::bf16, {3});
    call.inputs[0].dtype = DType::e5m2;
    call.outputs[0].dtype = DType::fp32;
    TestDevice device([](const Call& /*call*/, int /*pass*/, Frame& frame) {
        for (const auto& [dtype, lists] :
             {std::pair(DType::e5m2,
                        std::vector{frame.inputs, frame.grads, frame.directions, frame.grads2}),
              std::pair(DType::fp32, std::vector{frame.outputs, frame.grad_outputs, frame.jvps})}) {
            for (const Tensors& list : lists) {
                CHECK((!list[0] || list[0].dtype() == dtype));
            }
        }
    });
    const Execution refused = execute(device, call, data_for(call));
    CHECK(refused.order == -1);
    CHECK(refused.reason == "test does not declare mixed dtypes for copy, here x e5m2 -> y fp32");
    device.answer.mixed = true;
    CHECK(execute(device, call, data_for(call)).order == 2);
}

TEST_CASE("the shares of an fp8 gradient are added as the policy asks") {
    Call graph = cube_graph("graph");
    graph.inputs[0].dtype = DType::e4m3;
    graph.nodes[0].call.inputs[0].dtype = graph.nodes[0].call.inputs[1].dtype = DType::e4m3;
    graph.nodes[1].call.inputs[1].dtype = DType::e4m3;
    TestDevice device(multiply);
    device.answer = {.order = 1, .mixed = true};
    const Frame data{
        .inputs = {Tensor::filled(DType::e4m3, {}, 16), Tensor::filled(DType::fp32, {}, 0)},
        .grad_outputs = {Tensor::filled(DType::fp32, {}, 1)}};
    graph.fp8_overflow = Overflow::saturate; // Three shares of 256.
    CHECK(execute(device, graph, data).frame.grads[0].at(0) == 448);
    graph.fp8_overflow = Overflow::nan;
    CHECK(std::isnan(execute(device, graph, data).frame.grads[0].at(0)));
}
