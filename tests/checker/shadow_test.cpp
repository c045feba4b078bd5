// The shadow oracle's parts, on a trace that needs no framework.

#include "base/core/random.hpp"
#include "checker/oracle/shadow/ensemble.hpp"
#include "checker/oracle/shadow/footprint.hpp"
#include "checker/oracle/shadow/hull.hpp"
#include "checker/oracle/shadow/rehearsal.hpp"
#include "checker/oracle/shadow/spread.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace gradcheck;
using namespace gradcheck::shadowing;

namespace {

constexpr Index size = 512;

enum Name : std::uint8_t { x, angle, cosine, square, stored, shifted, y };

/// y = bf16(x x) + cos(angle), with x in bf16 and the angle in fp32.
Trace trace() {
    using enum Trace::Source;
    const auto step = [](Operation operation, const std::vector<Name>& reads, Name result) {
        Trace::Step made{operation, {}, {result}};
        for (const Name read : reads) {
            made.reads.push_back({read, size});
        }
        return made;
    };
    const Trace::Value wide{DType::fp32, size};
    const Trace::Value narrow{DType::bf16, size};
    return {
        {{DType::bf16, size, input}, {DType::fp32, size, input}, wide, wide, narrow, wide, narrow},
        {step(Operation::library, {angle}, cosine), step(Operation::multiply, {x, x}, square),
         step(Operation::cast, {square}, stored), step(Operation::add, {stored, cosine}, shifted),
         step(Operation::cast, {shifted}, y)},
        {x, angle},
        {y}};
}

Call call() {
    return {.dtype = DType::bf16,
            .inputs = {{.name = "x", .dtype = DType::bf16, .shape = {size}},
                       {.name = "angle", .dtype = DType::fp32, .shape = {size}}},
            .outputs = {{.name = "y", .dtype = DType::bf16, .shape = {size}}}};
}

Latitude at(Tier tier, bool stores = true) { return {{.tier = tier}, stores}; }

std::vector<Name> rounded_at(Tier tier) {
    const Trace made = trace();
    const Sites sites = sites_of(made, ancestry_of(made, call()), call(), at(tier));
    std::vector<Name> found;
    for (std::size_t value = 0; value < sites.values.size(); ++value) {
        if (sites.values[value]) {
            found.push_back(static_cast<Name>(value));
        }
    }
    return found;
}

/// Runs that trace for x = 1.1 and an angle of 0 throughout.
Tensors run(const Hooks& hooks) {
    const auto made = [&](Name name, std::vector<double> values) {
        if (std::ranges::count(hooks.values, name) > 0) {
            hooks.touch(name, std::as_writable_bytes(std::span(values)));
        }
        return values;
    };
    const std::vector<double> ones = made(cosine, std::vector<double>(size, 1));
    std::vector<double> sum = made(stored, made(square, std::vector<double>(size, 1.1 * 1.1)));
    std::ranges::transform(sum, ones, sum.begin(), std::plus());
    return {Tensor::from_values(DType::fp64, {size}, made(y, made(shifted, sum)))};
}

Tensor tensor_of(const std::vector<double>& values, const Shape& shape) {
    return Tensor::from_values(DType::fp64, shape, values);
}

/// The truth is 0, and each shadow is its own number.
class Counting final : public Recording {
  public:
    explicit Counting(int& runs) : runs_(&runs) {}

    [[nodiscard]] const Outline& outline() const override { return outline_; }
    Replayed replay(const Replay& replay) override {
        ++*runs_;
        return {{Tensor::filled(DType::fp64, {size}, replay.number)}};
    }

  private:
    int* runs_;
    Outline outline_{.truth = {Tensor::filled(DType::fp64, {size}, 0)}};
};

} // namespace

TEST_CASE("no tier rounds what descends from fp32 alone, nor counts the last rounding") {
    CHECK(rounded_at(Tier::strict) == std::vector{Name::stored});
    CHECK(rounded_at(Tier::saved) == std::vector{Name::stored});
    CHECK(rounded_at(Tier::eager) == std::vector{Name::square, Name::stored});
}

TEST_CASE("equal values round alike in a shadow, and by no more than their dtype does") {
    Rehearsal rehearsal(trace(), call(), run);
    Outline outline;
    rehearsal.find_truth(outline);
    CHECK(outline.truth[0].at(0) == 1.1 * 1.1 + 1);
    CHECK(outline.results[0].stores == std::array{true, true, true});
    const auto errors_of = [&](const Latitude& latitude, int number) {
        std::vector<double> errors =
            rehearsal.replay({Replay::Kind::shadow, latitude, 1, number}).results[0].values();
        for (double& error : errors) {
            error = std::abs(error - outline.truth[0].at(0));
        }
        return std::ranges::minmax(errors);
    };
    double largest = 0;
    for (int number = 0; number < 16; ++number) {
        const auto [least, most] = errors_of(at(Tier::strict), number);
        CHECK(most - least < 1e-5);
        CHECK(errors_of(at(Tier::strict, false), number).max < 1e-5);
        largest = std::max(largest, most);
    }
    CHECK(largest > 0x1p-10);
    CHECK(largest < 1.22 * 0x1p-8);
}

TEST_CASE("any team of four shadows shows the exact size of a lone error, in every element") {
    const Trace::Step step{Operation::recomputed};
    const Ancestry value{.step = &step, .varies = true};
    const Gauges one_in_roundoffs{{0x1p24}};
    std::vector<double> firsts;
    for (const int team : {0, 4}) {
        const Tensor truth = Tensor::filled(DType::fp64, {size}, 0);
        Scatter scatter;
        for (int number = team; number < team + 4; ++number) {
            std::vector<double> errors(size);
            Noise({Replay::Kind::shadow, at(Tier::strict), 1, number}, DType::fp32)
                .of_operation(value, one_in_roundoffs, 0, errors);
            scatter.add(truth, tensor_of(errors, {size}));
            CHECK(std::abs(std::accumulate(errors.begin(), errors.end(), 0.0)) <
                  4 * std::sqrt(size));
            CHECK(std::ranges::count(firsts, errors[0]) == 0);
            firsts.push_back(errors[0]);
        }
        const auto [least, most] = std::ranges::minmax(std::span(scatter.squares(), size));
        CHECK(least == doctest::Approx(4));
        CHECK(most == doctest::Approx(4));
    }
}

TEST_CASE("an ensemble makes each shadow once for its sums, and again only if it had no room") {
    for (const int kept : {0, 2, 16}) {
        int runs = 0;
        Ensemble ensemble(std::make_unique<Counting>(runs), 0, kept * size * sizeof(double));
        const auto squares = [&](int count) {
            return ensemble.scatter(at(Tier::strict), 0, count).squares()[size - 1];
        };
        CHECK(squares(4) == 14);
        CHECK(squares(8) == 140);
        CHECK(squares(4) == 14);
        CHECK(runs == 8);
        for (int number = 0; number < 8; ++number) {
            CHECK(ensemble.shadow(at(Tier::strict), number)[0].at(0) == number);
        }
        CHECK(runs == 16 - std::min(kept, 8));
    }
}

TEST_CASE("a footprint has the values that are alive together, a step's scratch, and the gauges") {
    constexpr double array = size * sizeof(double);
    Trace made = trace();
    const Footprint plain = footprint_of(made, call());
    // The addition holds its two operands, a copy of each, and its result.
    CHECK(plain.further_run == (5 + 4) * array);
    made.steps[3].scratch = 100 * size;
    CHECK(footprint_of(made, call()).further_run == plain.further_run + 100 * array);
    made = trace();
    made.steps[1].operation = Operation::product;
    CHECK(footprint_of(made, call()).check == plain.check + 3 * array);
}

TEST_CASE("the floor of a variance comes from the typical row, and not from a wide one") {
    constexpr Index width = 64;
    const Tensor truth = Tensor::filled(DType::fp64, {size / width, width}, 0);
    Scatter scatter;
    for (std::uint64_t n = 0; n < 16; ++n) {
        std::vector<double> errors(size);
        fill_normal(n, 0, errors);
        std::for_each_n(errors.begin(), width, [](double& error) { error *= 1e6; });
        std::fill_n(errors.rbegin(), width, 0);
        scatter.add(truth, tensor_of(errors, truth.shape()));
    }
    const Spread spread = spread_of(truth, scatter, 1, 0);
    const std::span<const double> variance(elements(spread.variance), size);
    CHECK(variance.front() > 1e11);
    CHECK(std::ranges::max(variance.subspan(width)) < 4);
    CHECK(variance.back() == doctest::Approx(1.0 / 9).epsilon(0.03));
}

TEST_CASE("a hull is the range of the sides, and wider only where several choices add up") {
    const Tensor truth = tensor_of({1, 1, 1}, {3});
    const std::vector sides{Side::between(truth, tensor_of({1, 3, 2}, {3}), true, true),
                            Side::between(truth, tensor_of({1, 1, 3}, {3}), true, true)};
    const Hull hull = hull_of(truth, sides, 2);
    CHECK(hull.middle == std::vector<double>{1, 2, 1});
    CHECK(hull.radius[0] == 0);
    CHECK(hull.radius[1] == 1);
    CHECK(hull.radius[2] == doctest::Approx(3 * std::sqrt(2.5)));
    CHECK_FALSE(hull.exact);
}
