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

/// Of a sample of the positive numbers among number(0) to number(count - 1). 0 if there is none.
template <class Number> double positive_median(Index count, Index samples, const Number& number) {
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
    const auto middle = found.begin() + std::ssize(found) / 2;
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
    double* s = spread.variance.data();
    const Index width = row_width(truth.shape());
    std::vector<double> rows(truth.size() / width);
    parallel_ranges(std::ssize(rows), 256, [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
            rows[row] = positive_median(width, 63, [&](Index j) { return s[row * width + j]; });
        }
    });
    const double typical =
        positive_median(std::ssize(rows), 1023, [&](Index i) { return rows[i]; });
    spread.relative =
        positive_median(truth.size(), 1023, [&](Index i) { return s[i] / (v[i] * v[i]); });
    constexpr double share = floor_share * floor_share;
    const double relative = std::max(share * std::min(spread.relative, 0x1p-12), least * least);
    for (Index row = 0; row < std::ssize(rows); ++row) {
        each(width, [relative, floor = share * std::max(rows[row], typical), v = v + row * width,
                     s = s + row * width](Index j) {
            s[j] = larger(pick(is_finite(v[j]), relative * v[j] * v[j], 0), larger(s[j], floor));
        });
    }
}

} // namespace

Spread spread_of(const Tensor& truth, std::span<const Tensor> shadows, double scale, double least) {
    const Index size = truth.size();
    Spread spread{std::vector<double>(size)};
    if (size == 0) {
        return spread;
    }
    const double* v = numbers_of(truth).data();
    const double weight = 1 / (scale * scale * static_cast<double>(shadows.size()));
    double common = 0;
    for (const Tensor& shadow : shadows) {
        double along = 0;
        double squares = 0;
        vectorized([&, x = numbers_of(shadow).data(), s = spread.variance.data()] {
#pragma omp simd reduction(+ : along, squares)
            for (Index i = 0; i < size; ++i) {
                // Noise that leaves the function's domain says nothing.
                const bool counts = is_finite(x[i] - v[i]);
                const double error = pick(counts, x[i] - v[i], 0);
                s[i] += weight * error * error;
                along += pick(counts, error * v[i], 0);
                squares += pick(counts, v[i] * v[i], 0);
            }
        });
        common += is_finite(along / squares) ? weight * std::pow(along / squares, 2) : 0;
    }
    spread.common_error = std::sqrt(common);
    raise_to_floor(truth, least, spread);
    return spread;
}

void steady_mean_squares(std::vector<double>& squares) {
    const double floor =
        positive_median(std::ssize(squares), 1023, [&](Index i) { return squares[i]; }) / 4;
    for (double& square : squares) {
        square = square > 0 && square < infinity ? std::max(square, floor) : 0;
    }
}

} // namespace gradcheck::shadowing
