// The gate's accuracy rule, against real kernels that differ only in how they add, and against the
// same kernels with ten times their error.

#include "reports/accuracy.hpp"

#include <gradcheck/check.hpp>

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace gradcheck;

namespace {

enum class Order : std::uint8_t { serial, reversed, pairwise, blocked, lanes, split, wide };
constexpr std::array orders{Order::serial, Order::reversed, Order::pairwise, Order::blocked,
                            Order::lanes,  Order::split,    Order::wide};

template <class T> T in_blocks(std::span<const T> terms, std::size_t block) {
    T total = 0;
    for (std::size_t first = 0; first < terms.size(); first += block) {
        const auto part = terms.subspan(first, std::min(block, terms.size() - first));
        total += std::accumulate(part.begin(), part.end(), T{});
    }
    return total;
}

template <class T> T add(std::span<const T> terms, Order order) {
    const std::size_t count = terms.size();
    switch (order) {
    case Order::serial: return in_blocks(terms, count);
    case Order::reversed: return std::accumulate(terms.rbegin(), terms.rend(), T{});
    case Order::blocked: return in_blocks(terms, 64);
    case Order::split: return in_blocks(terms, (count + 3) / 4);
    case Order::wide: return static_cast<T>(std::accumulate(terms.begin(), terms.end(), 0.0L));
    case Order::pairwise:
        return count == 1
                   ? terms[0]
                   : add(terms.first(count / 2), order) + add(terms.subspan(count / 2), order);
    case Order::lanes: break;
    }
    std::array<T, 8> lanes{};
    for (std::size_t i = 0; i < count; ++i) {
        lanes.at(i % lanes.size()) += terms[i];
    }
    return add<T>(lanes, Order::pairwise);
}

/// Appends the op's results for one row of x.
template <class T>
void forward_row(const std::string& op, std::vector<T> row, std::span<const double> w, Order order,
                 std::vector<T>& y) {
    const auto count = static_cast<T>(row.size());
    const auto mapped = [&](auto function) {
        std::vector<T> values(row.size());
        std::transform(row.begin(), row.end(), values.begin(), function);
        return values;
    };
    if (op == "sum") {
        row = {add<T>(row, order)};
    } else if (op == "linear") {
        std::vector<T> outputs;
        for (auto weight = w.begin(); weight != w.end();) {
            outputs.push_back(
                add<T>(mapped([&](T x) { return x * static_cast<T>(*weight++); }), order));
        }
        row = outputs;
    } else if (op == "softmax") {
        row = mapped(
            [top = *std::max_element(row.begin(), row.end())](T x) { return std::exp(x - top); });
        row = mapped([total = add<T>(row, order)](T e) { return e / total; });
    } else if (op == "layer_norm") {
        row = mapped([mean = add<T>(row, order) / count](T x) { return x - mean; });
        const T variance = add<T>(mapped([](T d) { return d * d; }), order) / count;
        row = mapped([root = std::sqrt(variance + static_cast<T>(1e-5))](T d) { return d / root; });
    } else { // With no sum to reorder, tanh is either the library's or correctly rounded.
        row = mapped([&](T x) {
            return order == Order::wide ? static_cast<T>(std::tanh(static_cast<long double>(x)))
                                        : std::tanh(x);
        });
    }
    y.insert(y.end(), row.begin(), row.end());
}

template <class T> std::vector<T> forward(const Call& call, const Frame& frame, Order order) {
    const std::vector<double> x = frame.inputs[0].values();
    const std::vector<double> w = frame.inputs.back().values();
    const Index length = frame.inputs[0].shape().back();
    std::vector<T> y;
    for (auto row = x.begin(); row != x.end(); row += length) {
        forward_row<T>(call.op, {row, row + length}, w, order, y);
    }
    return y;
}

/// Forward kernels that add in one order, and whose errors are then multiplied by `harm`.
class Adder : public Device {
  public:
    Adder(Order order, double harm) : order_(order), harm_(harm) {}
    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    Support supports(const Call&) override { return {.order = 0}; }
    std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<Forward>(*this, call);
    }

  private:
    struct Forward : Kernel {
        Forward(const Adder& device, Call call) : device(device), call(std::move(call)) {}
        void run(int, Frame& frame) override {
            call.dtype == DType::fp64 ? write<double>(frame) : write<float>(frame);
        }
        template <class T> void write(const Frame& frame) const {
            const std::vector<T> y = forward<T>(call, frame, device.order_);
            std::vector<double> values(y.begin(), y.end());
            if (device.harm_ != 1) {
                const auto truth = forward<long double>(call, frame, Order::pairwise);
                for (std::size_t i = 0; i < y.size(); ++i) {
                    const long double error = round_to(call.dtype, values[i]) - truth[i];
                    values[i] = static_cast<double>(truth[i] + device.harm_ * error);
                }
            }
            frame.outputs[0].write(0, values);
        }
        const Adder& device;
        Call call;
    };

    Order order_;
    double harm_;
    // Exact probes would only test that the harm multiplies an error of zero.
    DeviceInfo info_{.name = "adder", .policy = {"adder", {{.exact_probes = false}}}};
};

struct Workload {
    std::string op;
    Index rows;
    Index length;
    double lowest = -1;    ///< The data is uniform from this to 1.
    bool constant = false; ///< It is all `lowest` instead.
};

Case case_of(const Workload& work) {
    const auto input = [&](const char* name, Index rows) {
        using enum TensorSpec::Source;
        return Input{name,
                     {{{rows, work.length}, work.constant ? constant : uniform, work.lowest, 1}}};
    };
    Case spec{
        .id = "gate/" + work.op, .op = work.op, .inputs = {input("x", work.rows)}, .order = 0};
    if (work.op == "linear") {
        spec.inputs.push_back(input("w", 2));
    } else if (work.op == "sum") {
        spec.attrs["axis"] = -1;
    }
    return spec;
}

/// The verdicts on y of every order, at one harm.
std::vector<TensorResult> judge(const Workload& work, DType dtype, std::uint64_t seed,
                                double harm) {
    std::vector<std::unique_ptr<Adder>> owned;
    std::vector<Device*> devices;
    for (const Order order : orders) {
        devices.push_back(owned.emplace_back(std::make_unique<Adder>(order, harm)).get());
    }
    std::vector<TensorResult> tensors;
    for (const Result& result : check(case_of(work), dtype, devices, {.seed = seed})) {
        tensors.push_back(result.tensors.at(0));
    }
    return tensors;
}

struct Count {
    Index reorderings = 0;
    Index false_alarms = 0;
    Index harmed = 0; ///< Ten times less accurate, yet within budget.
    Index caught = 0;

    void add(const Workload& work, DType dtype, std::uint64_t seed) {
        const auto sound = judge(work, dtype, seed, 1);
        const auto worse = judge(work, dtype, seed, 10);
        for (std::size_t i = 0; i < orders.size(); ++i) {
            for (std::size_t j = 0; j < orders.size(); ++j) {
                // Giving up a wider accumulator is a real loss, and no reordering.
                if (i != j && orders.at(i) != Order::wide && sound[i].status == Status::pass &&
                    sound[j].status == Status::pass) {
                    ++reorderings;
                    false_alarms += reports::material_growth(sound[i], sound[j], dtype) ? 1 : 0;
                }
            }
            // An exact result, or one that is nearly so by luck, is no worse for it.
            if (worse[i].status == Status::pass && worse[i].max_ulps > 2) {
                ++harmed;
                caught += reports::material_growth(sound[i], worse[i], dtype) ? 1 : 0;
            }
        }
    }
};

} // namespace

TEST_CASE("reordering a correct sum does not trip the gate") {
    for (const Workload& work : {Workload{"sum", 1, 4096},
                                 {"sum", 16, 2048},
                                 {"sum", 3, 1000, 0},
                                 {"sum", 200, 9},
                                 {"sum", 16, 2000, 0.1, true},
                                 {"linear", 16, 512},
                                 {"softmax", 1, 5000},
                                 {"layer_norm", 2, 3000},
                                 {"tanh", 1, 3}}) {
        for (const DType dtype : {DType::fp32, DType::bf16}) {
            Count count;
            count.add(work, dtype, 0);
            count.add(work, dtype, 1);
            CAPTURE(work.op);
            CHECK(count.reorderings == 2 * (orders.size() - 1) * (orders.size() - 1));
            CHECK(count.false_alarms == 0);
        }
    }
}

TEST_CASE("a kernel that is ten times less accurate, but within budget, trips the gate") {
    for (const Workload& work :
         {Workload{"tanh", 1, 500}, {"sum", 256, 100}, {"linear", 128, 64}, {"softmax", 64, 10}}) {
        Count count;
        count.add(work, DType::fp32, 0);
        CAPTURE(work.op);
        CHECK(count.harmed > 0);
        CHECK(count.caught == count.harmed);
    }
}

// Prints the table in docs/ci.md: build/tests/test_reports --no-skip -tc='measure the gate'
TEST_CASE("measure the gate" * doctest::skip()) {
    const auto measure = [](const char* label, const std::vector<const char*>& ops, Index rows,
                            const std::vector<Index>& lengths, std::uint64_t seeds) {
        Count count;
        for (const char* op : ops) {
            for (const Index length : lengths) {
                for (std::uint64_t seed = 0; seed < seeds; ++seed) {
                    for (const DType dtype : floating_dtypes) {
                        count.add({op, rows, length, seed % 2 == 0 ? -1.0 : 0.0}, dtype,
                                  2000 + seed);
                    }
                }
            }
        }
        fmt::print("| {} | {} of {} | {} of {} |\n", label, count.false_alarms, count.reorderings,
                   count.caught, count.harmed);
        CHECK(count.false_alarms == 0);
    };
    const std::vector<const char*> sums{"sum", "linear", "softmax", "layer_norm"};
    measure("tanh, 16 to 1,024 elements", {"tanh"}, 1, {16, 128, 1024}, 20);
    measure("128 rows of 3 to 32 terms", sums, 128, {3, 10, 32}, 6);
    measure("128 rows of 64 or 128 terms", sums, 128, {64, 128}, 4);
    measure("32 rows of 512 terms", sums, 32, {512}, 4);
    measure("16 rows of 4,096 terms", sums, 16, {4096}, 2);
    measure("1 row of 8 to 1,024 terms", sums, 1, {8, 100, 1024}, 20);
}
