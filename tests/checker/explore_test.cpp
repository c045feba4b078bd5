#include "base/core/random.hpp"
#include "checker/data/inputs.hpp"
#include "checker/data/resize.hpp"
#include "checker/explore/dimensions.hpp"
#include "checker/explore/generator.hpp"
#include "checker/explore/pace.hpp"
#include "ops/common/catalogued.hpp"
#include "tests/support/tampered.hpp"

#include <gradcheck/explore.hpp>
#include <gradcheck/rules.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace gradcheck::test {
namespace {

using exploring::Aim;

/// Has the rules of `linear`, under a name that has no recipe.
class Outsider : public Op {
  public:
    Outsider() : Op(renamed(find_op("linear")->info())) {}

    void resolve(Call& call) const override { inner_->resolve(call); }
    [[nodiscard]] Shape pieces(const Call& call) const override { return inner_->pieces(call); }
    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        inner_->define(call, piece, terms);
    }
    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return inner_->forward(call, in);
    }
    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return inner_->backward(call, in, gy);
    }
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        return inner_->double_backward(call, in, gy, v);
    }

  private:
    static OpInfo renamed(OpInfo info) {
        info.name = "outsider";
        return info;
    }

    std::shared_ptr<const Op> inner_ = find_op("linear");
};

std::vector<std::vector<double>> data_of(const Case& spec) {
    const Frame frame = draw_data(spec, resolve(spec, spec.dtypes.at(0)), 0).frame;
    std::vector<std::vector<double>> all;
    for (const Tensors& tensors : {frame.inputs, frame.grad_outputs, frame.directions}) {
        for (const Tensor& tensor : tensors) {
            all.push_back(tensor ? tensor.values() : std::vector<double>{});
        }
    }
    return all;
}

TEST_CASE("every op has a recipe, whose cases can be saved and loaded") {
    for (const auto& op : catalogue()) {
        const std::string& name = op->info().name;
        if (name == "outsider") {
            continue;
        }
        CAPTURE(name);
        REQUIRE(find_recipe(name));
        const exploring::Source source = exploring::source_for(name);
        for (const Aim aim :
             {Aim::attributes, Aim::subsets, Aim::layouts, Aim::ones, Aim::zeros, Aim::long_sums}) {
            int made = 0;
            for (Index turn = 0; turn < 8; ++turn) {
                if (auto spec =
                        generate(source, {aim, DType::fp16, turn, std::uint64_t(turn), 0.4})) {
                    spec->id = "a/b";
                    CHECK(
                        (data_of(parse_spec(spec_text(*spec), "a.json").at(0)) == data_of(*spec)));
                    ++made;
                }
            }
            CHECK(made >= 2);
        }
    }
}

TEST_CASE("no generated case of any op fails or crashes the cpu device, at any aim") {
    const std::shared_ptr<Device> cpu = cpu_device();
    std::uint64_t stream = 0;
    Index checked = 0;
    for (const auto& op : catalogue()) {
        const exploring::Source source = exploring::source_for(op->info().name);
        for (std::size_t aim = 0; aim < exploring::aim_names.size(); ++aim) {
            const DType dtype =
                floating_dtypes.at(random_bits(0, static_cast<Index>(++stream)) % 4);
            auto spec = generate(source, {static_cast<Aim>(aim), dtype, 0, stream, 0.2});
            if (!spec || work_of(resolve(*spec, dtype)) > 2000) {
                continue;
            }
            spec->id = "generated/case";
            const Result result = check(*spec, dtype, *cpu);
            INFO(spec_text(*spec), result.message);
            CHECK((result.status == Status::pass || result.status == Status::inconclusive));
            CHECK_FALSE(result.checker_error);
            ++checked;
        }
    }
    CHECK(checked > 500);
}

TEST_CASE("a size changes together with those that depend on it") {
    Case spec = case_of(R"("op": "conv2d", "dtypes": ["fp32"], "attrs": {"groups": 2},
        "inputs": {"x": {"shape": [5, 6, 7, 7]}, "w": {"shape": [4, 3, 1, 1]}, "bias": {"shape": [4]}})");
    const Call fewer = resolve(exploring::with_dimension(spec, 5, 1).value(), DType::fp32);
    CHECK(fewer.shape("x") == Shape{5, 2, 7, 7});
    CHECK(fewer.shape("w") == Shape{4, 1, 1, 1});
    CHECK(resolve(exploring::with_dimension(spec, 2, 3).value(), DType::fp32).shape("x") ==
          Shape{5, 6, 3, 7});
    CHECK_FALSE(exploring::with_dimension(spec, 4, 3));
}

TEST_CASE("a case is foreseen to be slow for one long axis, even if it has few elements") {
    const auto call = [](const Shape& shape) { return Call{.inputs = {{.shape = shape}}}; };
    for (const bool by_axis : {false, true}) {
        exploring::Pace pace(by_axis);
        CHECK(pace.seconds_for(call({4, 1000})) == 0);
        pace.note(call({4, 1000}), 2);
        pace.note(call({2, 2}), 1);
        CHECK(pace.seconds_for(call({4, 1000})) == 0);
        CHECK(pace.seconds_for(call({8, 3000})) == 12);
        CHECK(pace.seconds_for(call({1000, 4})) == (by_axis ? 500 : 0));
    }
}

TEST_CASE("an op with no recipe is explored from its ports, and two faults are two failures") {
    register_op(std::make_shared<Outsider>());
    Tampered device([](int pass, const Call& call, Frame& frame) {
        if (pass == 0 && call.shape("w")[1] > 20) {
            map_values(frame.outputs[0], [](double y) { return y + 1; });
        } else if (pass == 1 && call.wants("bias")) {
            map_values(frame.grads[2], [](double g) { return -g; });
        }
    });
    const Exploration found =
        explore("outsider", device, {.dtypes = {DType::fp32}, .count = 120, .seconds = 0});
    REQUIRE(found.failures.size() == 2);
    for (const Failure& failure : found.failures) {
        const bool forward = failure.spec.order == 0;
        CHECK(resolve(failure.spec, DType::fp32).shape("w") == Shape{1, forward ? 21 : 1});
        CHECK(check(failure.spec, DType::fp32, device).status == Status::fail);
    }
}

TEST_CASE("shrinking homes in on the one value at fault, and on a crash") {
    const Case spec =
        case_of(R"("op": "tanh", "inputs": {"x": {"values": [[1, 2, 3], [4, 7, 5], [0, 1, 2]]}})");
    Tampered device([](int /*pass*/, const Call& /*call*/, Frame& frame) {
        if (const auto x = frame.inputs[0].values(); std::count(x.begin(), x.end(), 7) > 0) {
            throw Crash("seven");
        }
    });
    const Failure small = shrink(spec, check(spec, DType::fp32, device), device);
    CHECK(small.spec.inputs[0].tensors[0].values.values() == std::vector{7.0});
    CHECK(small.result.status == Status::crash);
    CHECK_THROWS_AS(shrink(spec, check(spec, DType::fp32, *cpu_device()), device), Error);
}

} // namespace
} // namespace gradcheck::test
