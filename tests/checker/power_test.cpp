// What a pass says of its own sharpness.

#include "base/core/frame_lists.hpp"
#include "checker/data/inputs.hpp"
#include "tests/support/tampered.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

using namespace gradcheck;
using namespace gradcheck::test;

namespace {

/// The same inputs, as if the caller had brought them.
Case with_given_inputs(Case spec, DType dtype,
                       const std::function<double(double, Index)>& change = {}) {
    const Call call = resolve(spec, dtype);
    const Frame data = draw_data(spec, call, 0).frame;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        TensorSpec& tensor = input_spec(spec, call.inputs[i]);
        tensor.source = TensorSpec::Source::given;
        tensor.values = data.inputs[i].clone();
        for (Index j = 0; j < tensor.values.size() && i == 0 && change; ++j) {
            tensor.values.set(j, change(tensor.values.at(j), j));
        }
    }
    return spec;
}

Result untampered(const Case& spec, DType dtype, const CheckOptions& options = {}) {
    return check_tampered(spec, dtype, [](int, const Call&, Frame&) {}, options);
}

Index width_of(const Shape& shape) { return shape.size() < 2 ? 1 : shape.back(); }

/// Half of the rows: those with the smallest peaks, the first ones, or any.
std::vector<Index> half_of_rows(const Tensor& tensor, int which) {
    const Index width = width_of(tensor.shape());
    std::vector<double> peaks(tensor.size() / width);
    for (Index i = 0; i < tensor.size(); ++i) {
        peaks[i / width] = std::max(peaks[i / width], std::abs(tensor.at(i)));
    }
    std::vector<Index> rows(peaks.size());
    std::iota(rows.begin(), rows.end(), 0);
    std::erase_if(rows, [&](Index row) { return peaks[row] == 0; });
    if (which == 0) {
        std::ranges::sort(rows, {}, [&](Index row) { return peaks[row]; });
    } else if (which == 2) {
        std::shuffle(rows.begin(), rows.end(), std::mt19937(rows.size()));
    }
    rows.resize(std::max<std::size_t>(rows.size() / 2, 1));
    return rows;
}

/// Every tensor that passes no longer does once half of its rows are off by twice its sensitivity.
void require_true_sensitivity(const Case& spec, DType dtype, CheckOptions options) {
    options.diagnose = false;
    const Result right = untampered(spec, dtype, options);
    REQUIRE_MESSAGE(right.status == Status::pass, right.message);
    for (const Slot& slot : slots(resolve(spec, dtype))) {
        const TensorResult& tensor = tensor_of(right, slot.name);
        for (int which = 0; which < 3 && tensor.status == Status::pass; ++which) {
            INFO(slot.name, ", half ", which);
            const double factor = 1 + (which == 1 ? -2 : 2) * tensor.sensitivity.value();
            const auto scale = [&](int pass, const Call&, Frame& frame) {
                const Index width = width_of(slot.shape);
                for (const Index row :
                     pass == slot.order ? half_of_rows(frame[slot], which) : std::vector<Index>()) {
                    for (Index i = row * width; i < (row + 1) * width; ++i) {
                        frame[slot].set(i, frame[slot].at(i) * factor);
                    }
                }
            };
            CHECK(tensor_of(check_tampered(spec, dtype, scale, options), slot.name).status ==
                  Status::fail);
        }
    }
}

const std::string rows_of_64 =
    R"("op": "layer_norm", "order": 1, "inputs": {"x": {"shape": [32, 64], "normal": [0, 1]}})";

} // namespace

TEST_CASE("a pass's sensitivity is true of any half of the rows") {
    for (
        const std::string& keys : std::vector<std::string>{
            rows_of_64,
            R"("op": "tanh", "order": 1, "inputs": {"x": {"shape": [200], "normal": [0, 1.5]}})",
            R"("op": "softmax", "order": 1, "inputs": {"x": {"shape": [12, 40], "normal": [0, 2]}})",
            R"("op": "linear", "order": 1, "inputs": {"x": {"shape": [10, 48]}, "w": {"shape": [6, 48]}, "bias": {"shape": [6]}})",
            R"("op": "cumsum", "order": 1, "attrs": {"axis": 0}, "inputs": {"x": {"shape": [64, 3]}})"}) {
        for (const DType dtype : floating_dtypes) {
            INFO(keys, " in ", name(dtype));
            // Rows of very different sizes and offsets.
            const auto uneven = [](double x, Index i) {
                return (x + static_cast<double>(i / 64 % 3)) / static_cast<double>(1 + i / 40 % 5);
            };
            require_true_sensitivity(with_given_inputs(case_of(keys), dtype, uneven), dtype, {});
        }
    }
}

TEST_CASE("so is one that rests on the means of rows") {
    const Case spec = case_of(
        R"("op": "attention", "order": 0, "inputs": {"q": {"shape": [1, 2, 32, 32], "normal": [0, 2]}, )"
        R"("k": {"shape": [1, 2, 32, 32], "normal": [0, 2]}, "v": {"shape": [1, 2, 32, 32]}})");
    const TensorResult y = untampered(spec, DType::bf16).tensors.at(0);
    CHECK(y.sharp < y.elements / 4);
    require_true_sensitivity(spec, DType::bf16, {});
}

TEST_CASE("so is that of finite differences") {
    for (const std::string shape : {"[12, 8]", "[40, 30]"}) {
        for (const DType dtype : {DType::fp64, DType::fp32}) {
            INFO(shape, " in ", name(dtype));
            require_true_sensitivity(
                case_of(R"("op": "tanh", "order": 1, "inputs": {"x": {"shape": )" + shape + "}}"),
                dtype, {.oracle = Oracle::fd});
        }
    }
}

TEST_CASE("given data is judged as sharply as the same data drawn") {
    for (
        const std::string& keys : std::vector<std::string>{
            R"("op": "layer_norm", "order": 1, "inputs": {"x": {"shape": [8, 2048], "normal": [100, 1]}})",
            R"("op": "linear", "order": 1, "inputs": {"x": {"shape": [40, 1024]}, "w": {"shape": [48, 1024]}})",
            R"("op": "conv1d", "order": 1, "inputs": {"x": {"shape": [4, 64, 200]}, "w": {"shape": [8, 64, 3]}})"}) {
        const Result drawn = untampered(case_of(keys), DType::fp32);
        const Result given = untampered(with_given_inputs(case_of(keys), DType::fp32), DType::fp32);
        for (const TensorResult& tensor : drawn.tensors) {
            INFO(keys, tensor.name);
            CHECK(tensor_of(given, tensor.name).sensitivity.value() <
                  1.5 * tensor.sensitivity.value());
        }
    }
}

TEST_CASE("repeated rows do not blunt the sums along them") {
    const Case spec = case_of(
        R"("op": "layer_norm", "order": 0, "inputs": {"x": {"shape": [8, 2048], "normal": [100, 1], "memory": "broadcast"}, )"
        R"("weight": {"shape": [2048], "constant": 1}})");
    CHECK(untampered(spec, DType::fp32).tensors.at(0).sensitivity.value() < 2e-3);
}

TEST_CASE("a few sharp rows or columns do not speak for the rest") {
    const auto offset_where = [](const std::string& keys, const std::function<bool(Index)>& blunt) {
        const auto change = [&](double x, Index i) { return blunt(i) ? 8 * x + 3000 : 8 * x; };
        return tensor_of(
            untampered(with_given_inputs(case_of(keys), DType::bf16, change), DType::bf16),
            "grad.x");
    };
    CHECK(offset_where(rows_of_64, [](Index) { return false; }).status == Status::pass);
    const TensorResult rows = offset_where(rows_of_64, [](Index i) { return i >= 64; });
    CHECK(rows.status == Status::inconclusive);
    CHECK(rows.sharp <= 64);
    CHECK(
        offset_where(
            R"("op": "batch_norm", "order": 1, "inputs": {"x": {"shape": [64, 32], "normal": [0, 1]}})",
            [](Index i) { return i % 32 > 0; })
            .status == Status::inconclusive);
}

TEST_CASE("a minority of blunt rows is named, and still held to its mean") {
    const auto is_blunt = [](Index i) { return i / 64 % 4 == 0; };
    const Case spec = with_given_inputs(case_of(rows_of_64), DType::bf16, [&](double x, Index i) {
        return 8 * x + (is_blunt(i) ? 3000 : 0);
    });
    CHECK(untampered(spec, DType::bf16).message.find("not checked") != std::string::npos);
    const auto too_large = [&](int pass, const Call&, Frame& frame) {
        for (Index i = 0; pass == 1 && i < frame.grads[0].size(); ++i) {
            frame.grads[0].set(i, frame.grads[0].at(i) * (is_blunt(i) ? 1.5 : 1));
        }
    };
    CHECK(check_tampered(spec, DType::bf16, too_large).status == Status::fail);
}

TEST_CASE("values that nearly underflow are not taken for zeros") {
    const auto zeros_for = [](const std::string& upstream) {
        return check_recorded(
                   case_of(
                       R"("op": "mse_loss", "dtypes": ["fp16"], "order": 1, "wrt": ["x"], )"
                       R"("inputs": {"x": {"shape": [64, 64]}, "target": {"shape": [64, 64]}}, )"
                       R"("recorded": {"grad.x": {"constant": 0}}, "grad_outputs": {"y": {"constant": )" +
                       upstream + "}}"))
            .status;
    };
    CHECK(zeros_for("0.01") == Status::fail);
    CHECK(zeros_for("0.001") == Status::inconclusive);
    CHECK(zeros_for("0") == Status::pass);
}

TEST_CASE("a saturated tail is held near zero, and the sensitivity owns up to it") {
    const Case spec = case_of(
        R"("op": "tanh", "order": 1, "inputs": {"x": {"values": [0.5, -0.25, 13, -14, 15, -16]}})");
    const TensorResult gradient = tensor_of(check(spec, DType::fp32, *cpu_device()), "grad.x");
    CHECK(gradient.status == Status::pass);
    CHECK(gradient.sharp == 2);
    CHECK(gradient.sensitivity.value() > 1);
}
