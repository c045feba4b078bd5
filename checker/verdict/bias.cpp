#include "checker/verdict/bias.hpp"

#include "checker/verdict/yardstick.hpp"

namespace gradcheck {
namespace {

constexpr Index fewest_elements = 1000;
constexpr Index chunk = 2048;

/// With a = v / sigma and z = error / sigma.
struct Products {
    double az = 0;
    double aa = 0;
};

/// The error is taken from the correctly rounded value, whose own error is systematic wherever the
/// true values crowd within an ulp or two.
Products products(const Yardstick& rule, Index i, double got) {
    const double v = rule.v[i];
    const double narrow = round_to_narrow(rule.format, v);
    const double weight = v / rule.variance(i);
    const double az = weight * (got - pick(rule.format.unit_roundoff > 0x1p-53, narrow, v));
    const bool counts = is_finite(az) & is_finite(weight * v) & (rule.k[i] == 0) &
                        (std::abs(v) >= rule.format.smallest_normal);
    return {pick(counts, az, 0), pick(counts, weight * v, 0)};
}

Products sum_products(const Yardstick rule, Index first, Index count, const double* got) {
    std::array<double, chunk> az;
    std::array<double, chunk> aa;
    for (Index j = 0; j < count; ++j) {
        const auto [with_error, with_value] = products(rule, first + j, got[j]);
        az[j] = with_error;
        aa[j] = with_value;
    }
    double errors = 0;
    double values = 0;
#pragma omp simd reduction(+ : errors, values)
    for (Index j = 0; j < count; ++j) {
        errors += az[j];
        values += aa[j];
    }
    return {errors, values};
}

Products total_products(const Tensor& got, const Yardstick& rule) {
    std::vector<Products> parts((got.size() + chunk - 1) / chunk);
    parallel_ranges(got.size(), chunk, [&](Index begin, Index end) {
        std::array<double, chunk> values;
        got.read(begin, std::span(values).first(end - begin));
        vectorized(
            [&] { parts[begin / chunk] = sum_products(rule, begin, end - begin, values.data()); });
    });
    Products total;
    for (const Products& part : parts) {
        total.az += part.az;
        total.aa += part.aa;
    }
    return total;
}

/// Of the slope, with errors clustered by row and by column, since a row or a column may share one.
double standard_error(const Tensor& got, const Yardstick& rule, double slope, double weight) {
    const Index width = got.shape().back();
    std::vector<double> rows(got.size() / width);
    std::vector<double> columns(width);
    Index i = 0;
    for (const double value : got.values()) {
        const Products element = products(rule, i, value);
        const double residual = (element.az - slope * element.aa) / weight;
        rows[i / width] += residual;
        columns[i++ % width] += residual;
    }
    const auto squares = [](const std::vector<double>& clusters) {
        double total = 0;
        for (const double cluster : clusters) {
            total += cluster * cluster;
        }
        return total;
    };
    return std::sqrt(std::max(squares(rows), squares(columns)));
}

} // namespace

std::optional<double> significant_bias(const Tensor& got, const Truth& truth,
                                       const Precision& precision) {
    if (!truth.expected.statistical || got.size() < fewest_elements ||
        truth.expected.worst.empty() || truth.lineage.repeats || precision.tolerance) {
        return std::nullopt;
    }
    const Plane zeros = or_zeros(nullptr, got.size());
    const Yardstick rule(truth.expected, precision, got.dtype(), zeros);
    const Products total = total_products(got, rule);
    const double slope = total.az / total.aa;
    const double signal = std::sqrt(total.aa / static_cast<double>(got.size()));
    // Values within a few deviations of zero may all round one way, as in a saturated tail.
    constexpr double least_signal = 4;
    const double share_of_sigma = precision.tier >= Tier::eager ? 1 : 0.3;
    const double explained =
        share_of_sigma / signal +
        precision.library_error * format_of(precision.accumulator).unit_roundoff +
        truth.lineage.common_error;
    if (signal >= least_signal && std::abs(slope) > explained &&
        std::abs(slope) > explained + 6 * standard_error(got, rule, slope, total.aa)) {
        return slope;
    }
    return std::nullopt;
}

} // namespace gradcheck
