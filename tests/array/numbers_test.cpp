#include "base/array/body.hpp"
#include "base/core/random.hpp"
#include "base/scalar/tape.hpp"
#include "base/scalar/vector_erfc.hpp"
#include "base/scalar/vector_exp.hpp"

#include <doctest/doctest.h>

using namespace gradcheck;

namespace {

Tensor drawn(DType dtype, const Shape& shape, double low, double high, std::uint64_t stream) {
    std::vector<double> values(element_count(shape));
    fill_uniform(stream, 0, values);
    for (double& value : values) {
        value = low + (high - low) * value;
    }
    return Tensor::from_values(dtype, shape, values);
}

} // namespace

TEST_CASE("double-double functions agree with 50 digits to 2^-75") {
    const auto compare = [](const char* name, double low, double high, auto f, auto defined) {
        Tape tape(Tape::Mode::precise);
        for (const double scale : {1.0, 0.05, 1e-9}) {
            for (const double x : drawn(DType::fp64, {40}, low * scale, high * scale, 1).values()) {
                const DoubleDouble argument = DoubleDouble(x) / 3;
                const DoubleDouble want =
                    tape.evaluate(defined(tape.variable(argument, 0)), Tape::Part::value);
                CHECK_MESSAGE(std::abs((f(argument) - want).high) <= 0x1p-75 * std::abs(want.high),
                              name, " at ", x / 3);
            }
        }
    };
    const auto both = [&](const char* name, double low, double high, auto f) {
        compare(name, low, high, f, f);
    };
    both("exp", -1800, 1800, [](auto x) { return exp(x); });
    both("expm1", -60, 60, [](auto x) { return expm1(x); });
    both("log", 0, 100, [](auto x) { return log(x); });
    both("log1p", -3, 30, [](auto x) { return log1p(x); });
    both("sqrt", 0, 1e9, [](auto x) { return sqrt(x); });
    both("sin", -3000, 3000, [](auto x) { return sin(x); });
    both("cos", -3000, 3000, [](auto x) { return cos(x); });
    both("tanh", -90, 90, [](auto x) { return tanh(x); });
    both("erf", -21, 21, [](auto x) { return erf(x); });
    both("pow", 0, 30, [](auto x) { return pow(x, x); });
    compare(
        "erfc", -21, 21, [](DoubleDouble x) { return erfc(x); }, [](Real x) { return 1 - erf(x); });
}

TEST_CASE("double-double keeps the sign of a zero, as fp64 does") {
    for (const double zero : {0.0, -0.0}) {
        const DoubleDouble x = zero;
        for (const DoubleDouble y :
             {x + x, x * 3, x / 3, sqrt(x), expm1(x), log1p(x), sin(x), tanh(x), erf(x)}) {
            CHECK((1 / y).high == 1 / zero);
        }
    }
}

TEST_CASE("the vector exp is within an ulp, down to subnormal results") {
    const auto worst_ulps = []<class T>(T reach, DType dtype) {
        double worst = 0;
        for (const double scale : {1.0, 0.01, 1e-9}) {
            for (const double x : drawn(dtype, {5000}, -reach * scale, reach * scale, 4).values()) {
                const DoubleDouble want = exp(DoubleDouble(x));
                const double got = vector_exp(static_cast<T>(x));
                const double error = std::abs((want - got).high) / ulp(format_of(dtype), want.high);
                worst = std::max(worst, got == static_cast<T>(want.high) ? 0 : error);
            }
        }
        return worst;
    };
    CHECK(worst_ulps(760.0, DType::fp64) <= 1);
    CHECK(worst_ulps(110.0F, DType::fp32) <= 1);
    CHECK(vector_exp(0.0) == 1);
    CHECK(vector_exp(-infinity) == 0);
    CHECK(vector_exp(-1e300) == 0);
    CHECK(vector_exp(infinity) == infinity);
    CHECK(vector_exp(709.79) == infinity);
    CHECK(is_finite(vector_exp(709.78)));
    CHECK(std::isnan(vector_exp(not_a_number)));
}

TEST_CASE("the vector erfc is within 7 ulps, down to subnormal results") {
    double worst = 0;
    for (const double reach : {28.0, 3.0, 0.3, 1e-9}) {
        for (const double x : drawn(DType::fp64, {3000}, -reach, reach, 5).values()) {
            const DoubleDouble want = erfc(DoubleDouble(x));
            const double error = std::abs((want - vector_erfc(x)).high);
            worst = std::max(worst, error / ulp(format_of(DType::fp64), want.high));
        }
    }
    CHECK(worst <= 7);
    CHECK(vector_erfc(0) == 1);
    CHECK(vector_erfc(infinity) == 0);
    CHECK(vector_erfc(-infinity) == 2);
    CHECK(std::isnan(vector_erfc(std::nan(""))));
}

TEST_CASE("fp32 arithmetic stays within the worst-case bound, and near the predicted deviation") {
    using Formula = Array (*)(const Array&, const Array&);
    const std::vector<Formula> formulas{
        [](const Array& a, const Array& b) { return (a * b - a) / (square(b) + 0.1); },
        [](const Array& a, const Array& b) {
            return exp(a * 20) * tanh(a * b) + log(abs(b) + 0.5);
        },
        [](const Array& a, const Array& b) {
            return cumsum(sin(a * 100) * rsqrt(square(b) + 1e-3), 1);
        },
        [](const Array& a, const Array& b) {
            return matmul(a / 3, erf(b * 0.7), {.transpose_b = true});
        },
    };
    const Tensor a = drawn(DType::fp32, {130, 300}, -1, 1, 2);
    const Tensor b = drawn(DType::fp32, {130, 300}, -1, 1, 3);
    const Arithmetic& plain = Arithmetic::plain(DType::fp32);
    const Arithmetic tracked =
        Arithmetic::tracked({DType::fp32, {.tier = Tier::strict}, Independence::known});
    for (const Formula formula : formulas) {
        const std::vector<double> got = formula(plain.load(a), plain.load(b)).values();
        const Array want = formula(tracked.load(a), tracked.load(b));
        const TrackedView view(want.body());
        double of_bound = 0;
        double in_deviations = 0;
        for (Index i = 0; i < want.size(); ++i) {
            const double error = std::abs(got[i] - (*view).v[i]);
            of_bound = std::max(of_bound, error / (*view).e[i]);
            in_deviations = std::max(in_deviations, error / std::sqrt((*view).s[i]));
        }
        CHECK(of_bound <= 1);
        CHECK(in_deviations < 6);
        CHECK(in_deviations > 0.05);
    }
}

TEST_CASE("any window of a large tensor holds its elements, whatever the strides and the dtype") {
    const Arithmetic tracked = Arithmetic::tracked({DType::fp64, {}, Independence::known});
    for (const DType dtype : floating_dtypes) {
        const Tensor storage = drawn(dtype, {700000}, -1, 1, 3);
        for (const Shape& strides : {Shape{333, 1}, Shape{667, 2}, Shape{1, 900}, Shape{0, 3}}) {
            const Tensor tensor(storage, {900, 333}, strides, 1);
            std::vector<double> expected;
            for (Index i = Index{207} * 333; i < Index{607} * 333; ++i) {
                expected.push_back(tensor.at(i));
            }
            for (const Arithmetic* arithmetic : {&Arithmetic::plain(dtype), &tracked}) {
                const Array flat =
                    reshape(slice(arithmetic->load(tensor), 0, 200, 650), {Index{650} * 333});
                const Array window = slice(flat, 0, Index{7} * 333, Index{400} * 333);
                CHECK(window.values() == expected);
                CHECK(slice(flat, 0, 7 * 333 + 5, 1).values()[0] == expected[5]);

                const Tensor target(Tensor(dtype, {400000}), {400, 333}, {667, 2}, 1);
                store(window, target);
                CHECK(target.clone().values() == expected);
            }
        }
    }
}

TEST_CASE("a bias adds the same errors to a large product as to some of its rows") {
    const Arithmetic tracked = Arithmetic::tracked({DType::bf16, {}, Independence::known});
    const Array product = matmul(tracked.load(drawn(DType::bf16, {700, 9}, -1, 1, 1)),
                                 tracked.load(drawn(DType::bf16, {9, 100}, -1, 1, 2)));
    const Array bias = tracked.load(drawn(DType::bf16, {100}, -1, 1, 3));
    const Array whole = add_to_product(product, bias, 9);
    const Array part = add_to_product(slice(product, 0, 650, 50), bias, 9);
    CHECK(slice(whole, 0, 650, 50).values() == part.values());
    CHECK(slice(whole, 0, 650, 50).radii() == part.radii());
    CHECK(whole.body().lineage.fewest_sums == 700 * 100);
}
