#include "checker/oracle/shadow/spread.hpp"

#include "base/core/random.hpp"
#include "base/core/rounding.hpp"
#include "base/core/simd.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

/// A kernel may reach an element by another formula, in which terms of its neighbours' size cancel.
/// So its deviation is at least this share of theirs.
constexpr double floor_share = 1.0 / 3;

/// Of a sample of the positive numbers among number(0) to number(count - 1), the one that has this
/// share of them below it. 0 if there is none.
template <class Number>
double positive_quantile(double share, Index count, Index samples, const Number& number) {
    samples = std::min(samples, count);
    std::vector<double> found;
    for (Index n = 0; n < samples; ++n) {
        if (const double x = number(stratified_sample(n, samples, count)); x > 0 && x < infinity) {
            found.push_back(x);
        }
    }
    if (found.empty()) {
        return 0;
    }
    const auto middle =
        found.begin() + static_cast<Index>(share * static_cast<double>(found.size()));
    std::ranges::nth_element(found, middle);
    return *middle;
}

/// The last axis, with as many before it as make a median mean something.
Index row_width(const Shape& shape) {
    Index width = 1;
    for (auto size = shape.rbegin(); size != shape.rend() && width < 16; ++size) {
        width *= *size;
    }
    return width;
}

/// Medians, so that no wide row or column blunts the others.
void raise_to_floor(const Tensor& truth, double least, Spread& spread) {
    const double* v = numbers_of(truth).data();
    double* s = elements(spread.variance);
    const Index width = row_width(truth.shape());
    std::vector<double> rows(truth.size() / width);
    parallel_ranges(std::ssize(rows), 256, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
            rows[row] =
                positive_quantile(0.5, width, 63, [&](Index j) { return s[row * width + j]; });
        }
    });
    const double typical =
        positive_quantile(0.5, std::ssize(rows), 1023, [&](Index i) { return rows[i]; });
    // The largest elements have the least relative error, as where a tail saturates.
    const double large =
        positive_quantile(0.85, truth.size(), 1023, [&](Index i) { return std::abs(v[i]); });
    spread.relative = positive_quantile(0.5, truth.size(), 1023, [&](Index i) {
        return std::abs(v[i]) >= large ? s[i] / (v[i] * v[i]) : 0;
    });
    constexpr double share = floor_share * floor_share;
    const double relative = std::max(share * std::min(spread.relative, 0x1p-12), least * least);
    parallel_ranges(std::ssize(rows), 1 + parallel_grain / width, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
            each(width, [relative, floor = share * std::max(rows[row], typical),
                         v = v + row * width, s = s + row * width](Index j) {
                s[j] =
                    larger(pick(is_finite(v[j]), relative * v[j] * v[j], 0), larger(s[j], floor));
            });
        }
    });
}

} // namespace

void Scatter::add(const Tensor& truth, const Tensor& shadow) {
    const Index size = truth.size();
    const Plane before = or_zeros(squares_, size);
    squares_ = allocate(size * sizeof(double));
    std::vector<std::array<double, 2>> ranges((size + parallel_grain - 1) / parallel_grain);
    parallel_ranges(size, parallel_grain, [&](Index begin, Index end) {
        vectorized([&, v = numbers_of(truth).data(), x = numbers_of(shadow).data(),
                    from = elements(before), to = elements(squares_)] {
            double along = 0;
            double squares = 0;
#pragma omp simd reduction(+ : along, squares)
            for (Index i = begin; i < end; ++i) {
                // Noise that leaves the function's domain says nothing.
                const bool counts = is_finite(x[i] - v[i]);
                const double error = pick(counts, x[i] - v[i], 0);
                to[i] = from[i] + error * error;
                along += pick(counts, error * v[i], 0);
                squares += pick(counts, v[i] * v[i], 0);
            }
            ranges[begin / parallel_grain] = {along, squares};
        });
    });
    double along = 0;
    double squares = 0;
    for (const auto& range : ranges) {
        along += range[0];
        squares += range[1];
    }
    common_squares_ += is_finite(along / squares) ? std::pow(along / squares, 2) : 0;
    ++count_;
}

Spread spread_of(const Tensor& truth, const Scatter& scatter, double scale, double least) {
    const double weight = 1 / (scale * scale * scatter.count());
    Spread spread{.variance = allocate(truth.size() * sizeof(double)),
                  .common_error = std::sqrt(weight * scatter.common_squares())};
    each(truth.size(), [weight, from = scatter.squares(), to = elements(spread.variance)](Index i) {
        to[i] = weight * from[i];
    });
    if (truth.size() > 0) {
        raise_to_floor(truth, least, spread);
    }
    return spread;
}

void steady_mean_squares(std::vector<double>& squares) {
    const double floor =
        positive_quantile(0.5, std::ssize(squares), 1023, [&](Index i) { return squares[i]; }) / 4;
    for (double& square : squares) {
        square = square > 0 && square < infinity ? std::max(square, floor) : 0;
    }
}

} // namespace gradcheck::shadowing
