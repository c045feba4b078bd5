#include "ops/norm/standardised.hpp"

#include "base/core/rounding.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

const Shape row_axes{1, 2};

Array inverse_deviation(const Array& deviations, double eps) {
    // Up to this variance, a sum of 2^27 squares is still finite in fp32.
    constexpr double huge = 0x1p100;
    const Array variance = mean(square(deviations), row_axes);
    const std::vector<double> found = variance.values();
    if (std::none_of(found.begin(), found.end(), [](double v) { return v > huge; })) {
        return rsqrt(variance + eps, eps / 2);
    }
    // The squares may have overflowed: scale such rows down by a power of two.
    std::vector<double> factors = max(max(abs(deviations), 2), 1).values();
    for (double& factor : factors) {
        factor = factor > 1 && is_finite(factor) ? 2 / binade(factor) : 1;
    }
    const Array scale = exact(deviations, variance.shape(), factors);
    const Array small_eps = scaled(scaled(constant(scale, eps), scale), scale);
    return scaled(rsqrt(mean(square(scaled(deviations, scale)), row_axes) + small_eps), scale);
}

} // namespace

Standardised::Standardised(const Array& x, double eps, bool centres, bool kept)
    : x_(x), mean_(centres ? mean(x, row_axes) : Array()),
      count_(static_cast<double>(x.size(1) * x.size(2))) {
    Array deviations = x - mean_;
    rstd_ = inverse_deviation(deviations, eps);
    if (kept) {
        mean_ = saved(mean_);
        rstd_ = saved(rstd_);
        deviations = x - mean_;
    }
    value_ = either(deviations * rstd_, {[this] {
                        // x r - mean r. The error of r scales the difference, not each product.
                        const Array r = error_free(rstd_);
                        return mean_ ? (x_ * r - mean_ * r) * (rstd_ / r) : Array();
                    }});
    value_ = kept ? saved(value_) : value_;
}

Array Standardised::affine(const Array& weight, const Array& bias) const {
    // The weight and the bias may each be a stage of its own.
    const Array weighted = weight ? saved(value_) * weight : value_;
    return bias ? saved(weighted) + bias : weighted;
}

Array Standardised::correlation(const Array& a, const Shape& axes) const {
    return either(dot(a, value_, axes), {[&] {
                      return mean_ && a && a.size(2) * (axes == row_axes ? a.size(1) : 1) > 1
                                 ? (dot(a, x_, axes) - sum(a, axes) * mean_) * rstd_
                                 : Array();
                  }});
}

Array Standardised::projection(const Array& a) const { return correlation(a, row_axes) / count_; }

Array Standardised::jacobian_times(const Array& a) const {
    const Array offset = mean_ ? mean(a, row_axes) : Array();
    const Array along = projection(a);
    return either(rstd_ * (a - offset - value_ * along),
                  {[&] { return rstd_ * a - rstd_ * offset - value_ * (rstd_ * along); }});
}

Array Standardised::second_order(const Array& g, const Array& v, const Array& tangent) const {
    if (!v) {
        return {};
    }
    return -(rstd_ * (projection(v) * jacobian_times(g) + projection(g) * tangent +
                      value_ * (dot(g, tangent, row_axes) / count_)));
}

} // namespace gradcheck
