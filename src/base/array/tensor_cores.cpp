#include "base/array/tensor_cores.hpp"

#include "base/core/rounding.hpp"
#include "base/core/simd.hpp"
#include "base/core/text.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// The columns that are summed side by side.
constexpr Index lanes = 16;
template <class T> using Lanes = std::array<T, lanes>;

/// That of zero: so low that it never decides E, whatever it is added to.
constexpr std::int32_t no_exponent = -1000;

/// An operand's element as significand 2^exponent. A NaN or an infinity counts as zero here.
struct CoreFactor {
    float significand = 0;
    std::int32_t exponent = no_exponent;
};

/// 2^exponent, or 0 below the normal range.
float float_power(std::int32_t exponent) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(std::max(exponent + 127, 0)) << 23U);
}

double double_power(std::int32_t exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

std::int32_t exponent_of(float x, std::int32_t least) {
    const auto biased = static_cast<std::int32_t>(std::bit_cast<std::uint32_t>(x) >> 23U & 0xffU);
    return x == 0 ? no_exponent : std::max(biased - 127, least);
}

/// TF32 is fp32 without its low 13 bits, which the other formats never have.
float as_operand(float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & ~0x1fffU);
}

CoreFactor factor_of(float element, std::int32_t least_exponent) {
    const float x = is_finite(element) ? as_operand(element) : 0;
    const std::int32_t exponent = exponent_of(x, least_exponent);
    return {static_cast<float>(x * double_power(-exponent)), exponent};
}

/// One row of some columns of b.
struct CoreFactors {
    Lanes<float> significand;
    Lanes<std::int32_t> exponent;
};

/// Toward zero, to an fp32 number of `fraction_bits`. What overflows is infinite.
float truncated(double x, int fraction_bits) {
    const auto dropped = static_cast<unsigned>(52 - fraction_bits);
    const auto normal =
        std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) >> dropped << dropped);
    const auto nearest = static_cast<float>(normal);
    // Only a subnormal can have been rounded up, and the number below it has the bits before it.
    const bool rounded_up = (std::abs(nearest) > std::abs(normal)) & (std::abs(normal) < 1);
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) - (rounded_up ? 1U : 0U));
}

/// c += the sum of `count` products. In units of 2^(E - F) a product is below 2^(F + 2), so L of
/// them fit in 32 bits, and the product of two significands of 11 bits is exact in fp32.
void add_step(int fraction_bits, const CoreFactor* a, const CoreFactors* b, Index count,
              Lanes<float>& c) {
    constexpr std::int32_t least_of_fp32 = -126;
    Lanes<std::int32_t> unit; // E, and then E - F.
#pragma omp simd
    for (Index j = 0; j < lanes; ++j) {
        unit[j] = std::max(exponent_of(c[j], least_of_fp32), 2 * least_of_fp32);
    }
    for (Index k = 0; k < count; ++k) {
#pragma omp simd
        for (Index j = 0; j < lanes; ++j) {
            const std::int32_t exponent = a[k].exponent + b[k].exponent[j];
            unit[j] = exponent > unit[j] ? exponent : unit[j];
        }
    }
    for (std::int32_t& exponent : unit) {
        exponent -= fraction_bits;
    }
    Lanes<std::int32_t> sum{};
    for (Index k = 0; k < count; ++k) {
#pragma omp simd
        for (Index j = 0; j < lanes; ++j) {
            // Any scale below 1/4 leaves nothing; this one keeps clear of slow subnormals.
            const std::int32_t shift = a[k].exponent + b[k].exponent[j] - unit[j];
            sum[j] += static_cast<std::int32_t>(a[k].significand * b[k].significand[j] *
                                                float_power(shift < -2 ? -2 : shift));
        }
    }
    const int kept_bits = std::min(fraction_bits, 23);
#pragma omp simd
    for (Index j = 0; j < lanes; ++j) {
        const bool finite = is_finite(c[j]);
        const auto own = static_cast<std::int32_t>(pick(finite, c[j], 0) * double_power(-unit[j]));
        const double total = (static_cast<double>(sum[j]) + own) * double_power(unit[j]);
        c[j] = truncated(pick(finite, total, c[j]), kept_bits) + (finite ? 0 : c[j]);
    }
}

/// Adds the products that have a NaN or an infinity for a factor, as IEEE 754 does.
void add_non_finite_products(const Gemm<float>& gemm) {
    const auto add = [&](Index i, Index j, Index k) {
        const auto read = [](float x) { return is_finite(x) ? as_operand(x) : x; };
        *gemm.c.at(i, j) += read(*gemm.a.at(i, k)) * read(*gemm.b.at(k, j));
    };
    for (Index k = 0; k < gemm.k; ++k) {
        for (Index i = 0; i < gemm.m; ++i) {
            for (Index j = 0; !is_finite(*gemm.a.at(i, k)) && j < gemm.n; ++j) {
                add(i, j, k);
            }
        }
        for (Index j = 0; j < gemm.n; ++j) {
            for (Index i = 0; !is_finite(*gemm.b.at(k, j)) && i < gemm.m; ++i) {
                add(i, j, k);
            }
        }
    }
}

/// c += a b for at most `lanes` columns, of which `b` has room for k rows.
void multiply_add_columns(const TensorCoreUnit& cores, const Gemm<float>& gemm, const CoreFactor* a,
                          CoreFactors* b) {
    const std::int32_t least = std::ilogb(format_of(cores.operands[1]).smallest_normal);
    for (Index k = 0; k < gemm.k; ++k) {
        for (Index j = 0; j < lanes; ++j) {
            const CoreFactor factor =
                j < gemm.n ? factor_of(*gemm.b.at(k, j), least) : CoreFactor{};
            b[k].significand[j] = factor.significand;
            b[k].exponent[j] = factor.exponent;
        }
    }
    vectorized([&] {
        for (Index i = 0; i < gemm.m; ++i) {
            Lanes<float> c{};
            std::copy_n(gemm.c.at(i, 0), gemm.n, c.begin());
            for (Index k = 0; k < gemm.k; k += cores.step.terms) {
                add_step(cores.step.fraction_bits, a + i * gemm.k + k, b + k,
                         std::min<Index>(cores.step.terms, gemm.k - k), c);
            }
            std::copy_n(c.begin(), gemm.n, gemm.c.at(i, 0));
        }
    });
}

/// The shape that both broadcast to, if there is one.
std::optional<Shape> joint_shape(Shape a, Shape b) {
    const std::size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    for (std::size_t axis = 0; axis < rank; ++axis) {
        if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
            return std::nullopt;
        }
        a[axis] = a[axis] == 1 ? b[axis] : a[axis];
    }
    return a;
}

/// A view in fp32 with the given shape, to which the tensor's broadcasts.
Tensor broadcast_floats(const Tensor& tensor, const Shape& shape) {
    const Tensor floats = tensor.to(DType::fp32);
    Shape strides(shape.size(), 0);
    for (std::size_t back = 1; back <= floats.shape().size(); ++back) {
        const std::size_t axis = floats.shape().size() - back;
        strides[shape.size() - back] = floats.shape()[axis] == 1 ? 0 : floats.strides()[axis];
    }
    return {floats.storage(), shape, strides, floats.offset()};
}

/// Of a tensor in fp32 whose rows are contiguous, the matrix at these leading coordinates.
template <class T> Matrix<T> matrix_at(const Tensor& tensor, const Shape& coordinates) {
    auto* data = reinterpret_cast<T*>(tensor.data());
    for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
        data += coordinates[axis] * tensor.strides()[axis];
    }
    return {data, tensor.shape().back()};
}

} // namespace

std::vector<std::string> gpu_names() {
    std::vector<std::string> names;
    names.reserve(gpus.size());
    for (const Gpu& gpu : gpus) {
        names.emplace_back(gpu.name);
    }
    return names;
}

const Gpu& gpu_named(std::string_view name) {
    const auto* const found = std::ranges::find(gpus, lower_case(name), &Gpu::name);
    if (found == gpus.end()) {
        throw Error(fmt::format("the GPU '{}' is not one of {}{}", name, join(gpu_names()),
                                suggestion(name, gpu_names())));
    }
    return *found;
}

TensorCoreUnit::TensorCoreUnit(const Gpu& gpu, DType left, DType right)
    : step(gpu.step(left)), operands{left, right} {
    using enum DType;
    for (const DType operand : operands) {
        if (gpu.step(operand).terms > 0) {
            continue;
        }
        std::vector<std::string> choices;
        for (const DType dtype : {fp16, bf16, fp32, e4m3, e5m2}) {
            if (gpu.step(dtype).terms > 0) {
                choices.emplace_back(dtype == fp32 ? "fp32 (as TF32)" : name(dtype));
            }
        }
        throw Error(fmt::format("the emulated tensor cores of {} do not multiply {}, only {}",
                                gpu.name, name(operand), join(choices)));
    }
    if (left != right && !(is_fp8(left) && is_fp8(right))) {
        throw Error(fmt::format("tensor cores multiply operands of one dtype, or two of fp8, not "
                                "{} and {}",
                                name(left), name(right)));
    }
}

void multiply_add(const TensorCoreUnit& cores, const Gemm<float>& gemm) {
    // Of a's rows and of the sum, so much at a time that it stays in the cache. Whole steps fit.
    constexpr Index rows = 128;
    constexpr Index depth = 256;
    const std::int32_t least = std::ilogb(format_of(cores.operands[0]).smallest_normal);
    std::vector<CoreFactor> a(std::min(rows, gemm.m) * std::min(depth, gemm.k));
    std::vector<CoreFactors> b(std::min(depth, gemm.k));
    for (Index top = 0; top < gemm.m; top += rows) {
        const Index m = std::min(rows, gemm.m - top);
        for (Index first = 0; first < gemm.k; first += depth) {
            const Index count = std::min(depth, gemm.k - first);
            for (Index i = 0; i < m; ++i) {
                for (Index k = 0; k < count; ++k) {
                    a[i * count + k] = factor_of(*gemm.a.at(top + i, first + k), least);
                }
            }
            for (Index left = 0; left < gemm.n; left += lanes) {
                multiply_add_columns(cores,
                                     {m, std::min(lanes, gemm.n - left), count,
                                      gemm.a.from(top, first), gemm.b.from(first, left),
                                      gemm.c.from(top, left)},
                                     a.data(), b.data());
            }
        }
    }
    add_non_finite_products(gemm);
}

Tensor tensor_core_matmul(const Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& c) {
    const TensorCoreUnit cores(gpu, a.dtype(), b.dtype());
    const Shape& left = a.shape();
    const Shape& right = b.shape();
    const auto batch =
        left.size() < 2 || right.size() < 2 || left.back() != right.end()[-2]
            ? std::nullopt
            : joint_shape({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
    if (!batch) {
        throw Error(fmt::format("a and b must be [..., m, k] and [..., k, n], with leading axes "
                                "that broadcast, not {} and {}",
                                to_string(left), to_string(right)));
    }
    const Index m = left.end()[-2];
    const Index k = left.back();
    const Index n = right.back();
    const auto batch_of = [&](Index rows, Index columns) {
        Shape shape = *batch;
        shape.insert(shape.end(), {rows, columns});
        return shape;
    };
    const Shape shape = batch_of(m, n);
    if (c && (!is_floating(c.dtype()) || c.dtype() == DType::fp64)) {
        throw Error(fmt::format("c must be fp32 or narrower, not {}", name(c.dtype())));
    }
    if (c && joint_shape(c.shape(), shape) != shape) {
        throw Error(fmt::format("c must broadcast to {}, which {} does not", to_string(shape),
                                to_string(c.shape())));
    }
    const Tensor result =
        c ? broadcast_floats(c, shape).clone() : Tensor::filled(DType::fp32, shape, 0);
    if (result.size() == 0 || k == 0) {
        return result;
    }
    const Tensor x = broadcast_floats(a, batch_of(m, k));
    const Tensor y = broadcast_floats(b, batch_of(k, n));
    constexpr Index tile = 128;
    const Index down = (m + tile - 1) / tile;
    const Index across = (n + tile - 1) / tile;
    const Index grain = 8 * parallel_grain / (std::min(m, tile) * std::min(n, tile) * k);
    parallel_ranges(element_count(*batch) * down * across, grain, [&](Index begin, Index end) {
        for (Index task = begin; task < end; ++task) {
            const Shape at = unravel(task / (down * across), *batch);
            const Index i = task / across % down * tile;
            const Index j = task % across * tile;
            multiply_add(cores, {std::min(tile, m - i), std::min(tile, n - j), k,
                                 matrix_at<const float>(x, at).from(i, 0),
                                 matrix_at<const float>(y, at).from(0, j),
                                 matrix_at<float>(result, at).from(i, j)});
        }
    });
    return result;
}

} // namespace gradcheck
