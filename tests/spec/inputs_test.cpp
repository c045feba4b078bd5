#include "base/core/random.hpp"
#include "checker/data/inputs.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

using namespace gradcheck;
using Source = TensorSpec::Source;

namespace {

std::vector<double> drawn(const TensorSpec& spec, DType dtype, Domain domain = {}) {
    return make_tensor(spec, {.dtype = dtype, .shape = {100'000}, .domain = domain}, 1).values();
}

/// Kolmogorov's statistic, which exceeds 1.95 one time in a thousand.
double distance_from(std::vector<double> sample, double (*cdf)(double)) {
    std::sort(sample.begin(), sample.end());
    const auto count = static_cast<double>(sample.size());
    double largest = 0;
    for (std::size_t i = 0; i < sample.size(); ++i) {
        largest = std::max(largest, std::abs(cdf(sample[i]) - ((i + 0.5) / count)));
    }
    return largest * std::sqrt(count);
}

/// y = f(x), to second order.
Data data_of(const TensorSpec& x, const TensorSpec& gy = {}, const std::string& id = "s/a",
             std::uint64_t seed = 0, int attempt = 0) {
    const Case spec{.id = id, .inputs = {{"x", {x}}}, .grad_outputs = {{"y", gy}}};
    Call call{.dtype = DType::bf16, .order = 2};
    call.inputs = {{.name = "x",
                    .dtype = call.dtype,
                    .shape = {4, 5},
                    .differentiated = true,
                    .memory = x.memory,
                    .domain = {2, 3}}};
    call.outputs = {{.name = "y", .dtype = call.dtype, .shape = {4, 5}, .differentiated = true}};
    return draw_data(spec, call, seed, attempt);
}

} // namespace

TEST_CASE("random numbers keep their bits") {
    std::array<double, 1> value{};
    CHECK(stable_hash("conv/2d") == 0x6117b33e9c73352U);
    CHECK(random_bits(1, 5) == 0xe4521f8cd7d7618fU);
    fill_uniform(1, 5, value);
    CHECK(value[0] == 0x1.c8a43f19afaedp-1);
    fill_normal(1, 5, value);
    CHECK(value[0] == 0x1.614121439213fp-1);
    CHECK(data_of({}).frame.inputs[0].at(0) == 2.765625);
}

TEST_CASE("a number depends on its position, not on how the positions are split") {
    for (const auto fill : {fill_uniform, fill_normal}) {
        std::vector<double> whole(2000);
        std::vector<double> part(1025);
        fill(9, 0, whole);
        fill(9, 333, part);
        CHECK(std::equal(part.begin(), part.end(), whole.begin() + 333));
    }
}

TEST_CASE("normal numbers are Box and Muller's") {
    std::vector<double> uniform(20'000);
    std::vector<double> normal(10'000);
    fill_uniform(2, 0, uniform);
    fill_normal(2, 0, normal);
    double worst = 0;
    for (std::size_t i = 0; i < normal.size(); ++i) {
        const double want = std::sqrt(-2 * std::log(uniform[2 * i])) *
                            std::sin(std::numbers::pi * (uniform[(2 * i) + 1] - 0.5));
        worst = std::max(worst, std::abs(normal[i] - want));
    }
    CHECK(worst < 1e-11);
}

TEST_CASE("each source follows its law") {
    CHECK(distance_from(drawn({.source = Source::uniform, .first = 2, .second = 6}, DType::fp64),
                        [](double x) { return (x - 2) / 4; }) < 1.95);
    CHECK(distance_from(drawn({.source = Source::normal, .first = 3, .second = 2}, DType::fp64),
                        [](double x) { return std::erfc((3 - x) / std::sqrt(8)) / 2; }) < 1.95);
    const auto distinct = [](const std::vector<double>& all) {
        return std::set(all.begin(), all.end());
    };
    CHECK(distinct(drawn({.source = Source::randint, .first = -1, .second = 2}, DType::int32)) ==
          std::set<double>{-1, 0, 1});
    CHECK(distinct(drawn({}, DType::int64, {0, 3})) == std::set<double>{0, 1, 2});
    CHECK(distinct(drawn({}, DType::boolean)) == std::set<double>{0, 1});
}

TEST_CASE("rounding keeps drawn data within its range") {
    for (const DType dtype : floating_dtypes) {
        for (const Domain domain :
             {Domain{-0.9999, 0.9999}, Domain{0, 1e-6}, Domain{-1e308, 1e308}}) {
            const std::vector<double> values = drawn({}, dtype, domain);
            CHECK(std::all_of(values.begin(), values.end(), [&](double x) {
                return x >= domain.low && x <= domain.high && x != 0;
            }));
        }
    }
}

TEST_CASE("data depends on the id, the seed, the attempt and the tensor") {
    const Frame frame = data_of({}).frame;
    const std::vector<double> gy = frame.grad_outputs[0].values();
    CHECK(gy == data_of({.source = Source::constant}).frame.grad_outputs[0].values());
    CHECK(gy != data_of({}, {}, "s/b").frame.grad_outputs[0].values());
    CHECK(gy != data_of({}, {}, "s/a", 1).frame.grad_outputs[0].values());
    CHECK(gy != data_of({}, {}, "s/a", 0, 1).frame.grad_outputs[0].values());
    const std::vector<double> direction = frame.directions[0].values();
    CHECK(gy != direction);
    CHECK(*std::max_element(direction.begin(), direction.end()) <= 1);
}

TEST_CASE("only wide, unrepeated draws count as independent") {
    using Flags = std::array<bool, 3>;
    CHECK(data_of({}).independent == Flags{true, true, true});
    CHECK(data_of({}, {.source = Source::constant}).independent == Flags{true, false, false});
    CHECK(data_of({.source = Source::constant}).redrawable == Flags{false, true, true});
    CHECK(data_of({.source = Source::normal, .first = 100, .second = 1}).independent == Flags{});
    CHECK(data_of({.source = Source::randint, .first = -99, .second = 99}).independent == Flags{});

    const Data repeated = data_of({.memory = {Memory::Kind::broadcast}});
    CHECK(repeated.independent == Flags{});
    CHECK(repeated.frame.inputs[0].at(1) == repeated.frame.inputs[0].at(16));
    CHECK(repeated.frame.inputs[0].at(1) != repeated.frame.inputs[0].at(2));
}
