#include "base/array/tensor_cores.hpp"
#include "base/core/random.hpp"
#include "base/core/rounding.hpp"

#include <gradcheck/error.hpp>

#include <doctest/doctest.h>

using namespace gradcheck;

namespace {

using Values = std::vector<double>;

double dot_on(std::string_view gpu, DType dtype, const Values& a, const Values& b, double c = 0) {
    const Index k = std::ssize(a);
    return tensor_core_matmul(gpu_named(gpu), Tensor::from_values(dtype, {1, k}, a),
                              Tensor::from_values(dtype, {k, 1}, b),
                              Tensor::filled(DType::fp32, {}, c))
        .at(0);
}

double toward_zero(double x, int unit) {
    return std::ldexp(std::trunc(std::ldexp(x, -unit)), unit);
}

/// The header's three rules, one number at a time in fp64, where each of them is exact.
double plain_dot(TensorCoreStep step, DType dtype, const Values& a, const Values& b, double c) {
    const int least = std::ilogb(format_of(dtype).smallest_normal);
    const auto exponent = [least](double x) { return std::max(std::ilogb(x), least); };
    const auto operand = [&](double x) { return x == 0 ? 0 : toward_zero(x, exponent(x) - 10); };
    for (std::size_t first = 0; first < a.size(); first += step.terms) {
        const std::size_t end = std::min(first + step.terms, a.size());
        int top = c == 0 ? -300 : std::max(std::ilogb(c), -126);
        for (std::size_t i = first; i < end; ++i) {
            top = a[i] * b[i] == 0 ? top : std::max(top, exponent(a[i]) + exponent(b[i]));
        }
        c = toward_zero(c, top - step.fraction_bits);
        for (std::size_t i = first; i < end; ++i) {
            c += toward_zero(operand(a[i]) * operand(b[i]), top - step.fraction_bits);
        }
        const int kept = std::min(step.fraction_bits, 23);
        c = c == 0 ? 0 : toward_zero(c, std::max(std::ilogb(c) - kept, -149));
    }
    return c;
}

Tensor drawn(DType dtype, const Shape& shape, double scale, std::uint64_t stream) {
    Values values(element_count(shape));
    fill_normal(stream, 0, values);
    for (double& value : values) {
        value = std::abs(value) < 0.1 ? 0 : scale * value * value * value;
    }
    return Tensor::from_values(dtype, shape, values);
}

} // namespace

TEST_CASE("a term is cut at the last bit that a generation keeps") {
    // 1 + 4 * 2^-24, 1 + 8 * 2^-25, and 1 + 16 * 2^-26 are all 1 + 2^-22.
    const auto small_terms = [](std::string_view gpu, std::size_t count, double factor) {
        return dot_on(gpu, DType::fp16, Values(count, 0x1p-12), Values(count, factor), 1);
    };
    CHECK(small_terms("v100", 4, 0x1p-12) == 1);
    CHECK(small_terms("a100", 4, 0x1p-12) == 1 + 0x1p-22);
    CHECK(small_terms("a100", 8, 0x1p-13) == 1);
    CHECK(small_terms("h100", 8, 0x1p-13) == 1 + 0x1p-22);
    CHECK(small_terms("h100", 16, 0x1p-14) == 1);
}

TEST_CASE("a step's sum is truncated toward zero, and TF32 drops 13 bits") {
    CHECK(dot_on("h100", DType::fp16, {0x3p-12}, {0x1p-13}, 1) == 1);
    CHECK(dot_on("h100", DType::fp16, {-0x1p-12}, {0x1p-13}, 1) == 1 - 0x1p-24);
    CHECK(dot_on("h100", DType::e4m3, {1, 1, 0x1p-6}, {1, 1, 0x1p-7}) == 2);
    CHECK(dot_on("h100", DType::fp32, {2 - 0x1p-23}, {1}) == 2 - 0x1p-10);
}

TEST_CASE("infinities and NaNs pass through tensor cores as IEEE 754 has it") {
    CHECK(dot_on("h100", DType::fp16, {infinity, 1}, {-2, 1}) == -infinity);
    CHECK(dot_on("h100", DType::fp16, {1}, {1}, infinity) == infinity);
    CHECK(dot_on("h100", DType::bf16, {0x1p100}, {0x1p100}) == infinity);
    CHECK(std::isnan(dot_on("h100", DType::fp16, {infinity}, {0})));
    CHECK(std::isnan(dot_on("h100", DType::fp16, {infinity, infinity}, {1, -1})));
    CHECK(std::isnan(dot_on("h100", DType::fp16, {1}, {1}, NAN)));
}

TEST_CASE("every tile of a product has the bits of the rules, subnormals included") {
    constexpr Index m = 131;
    constexpr Index k = 261;
    constexpr Index n = 19;
    for (const Gpu& gpu : gpus) {
        for (const DType dtype :
             {DType::fp16, DType::bf16, DType::fp32, DType::e4m3, DType::e5m2}) {
            for (const double scale : {1.0, format_of(dtype).smallest_normal}) {
                if (gpu.step(dtype).terms == 0) {
                    continue;
                }
                const Tensor a = drawn(dtype, {m, k}, scale, 1);
                const Tensor b = drawn(dtype, {k, n}, 0x1p-3, 2);
                const Tensor c = drawn(DType::fp32, {n}, scale, 3);
                const Tensor d = tensor_core_matmul(gpu, a, b, c);
                int wrong = 0;
                for (Index at = 0; at < m * n; at += 13) {
                    Values row(k);
                    Values column(k);
                    for (Index i = 0; i < k; ++i) {
                        row[i] = a.at(at / n * k + i);
                        column[i] = b.at(i * n + at % n);
                    }
                    const double want =
                        plain_dot(gpu.step(dtype), dtype, row, column, c.at(at % n));
                    wrong += d.at(at) == want ? 0 : 1;
                }
                INFO(gpu.name, " ", name(dtype), " ", scale);
                CHECK(wrong == 0);
            }
        }
    }
}

TEST_CASE("an unknown GPU, or a dtype that one lacks, is an error that lists the choices") {
    CHECK_THROWS_WITH_AS(gpu_named("p100"), doctest::Contains("v100, a100, ada, h100, b200"),
                         Error);
    CHECK_THROWS_WITH_AS(dot_on("v100", DType::bf16, {1}, {1}), doctest::Contains("only fp16"),
                         Error);
    CHECK_THROWS_WITH_AS(dot_on("b200", DType::e4m3, {1}, {1}),
                         doctest::Contains("only fp16, bf16, fp32"), Error);
}
