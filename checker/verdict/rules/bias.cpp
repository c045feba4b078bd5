// Errors that each element's budget admits, but that lean together. With weights w = v / sigma^2,
// the slope of errors d on the true values v is sum(w d) / sum(w v).

#include "base/array/pattern.hpp"
#include "checker/verdict/parts.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <map>
#include <numeric>

namespace gradcheck {
namespace {

/// Below these, a mean or a mean square has too long a tail to act on.
constexpr Index fewest_elements = 32;
constexpr Index fewest_rows = 16;
/// Values within a few deviations of zero may all round one way, as in a saturated tail.
constexpr double least_signal = 4;
/// A normal slope passes this many deviations once in 500 million tensors.
constexpr double deviations = 6;

double total_of(const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
}

std::vector<double> sorted_positive(std::vector<double> values) {
    std::erase_if(values, [](double value) { return !(value > 0); });
    std::ranges::sort(values);
    return values;
}

/// What each row counts for in a mean over rows: its weight, up to the median one, so that a few
/// sharp rows do not speak for the rest. Empty unless many rows share the weight.
std::vector<double> shares_of(std::vector<double> weights) {
    const std::vector<double> sorted = sorted_positive(weights);
    if (std::ssize(sorted) < fewest_rows) {
        return {};
    }
    for (double& weight : weights) {
        weight = std::min(weight, sorted[sorted.size() / 2]);
    }
    const double total = total_of(weights);
    for (double& weight : weights) {
        weight /= total;
    }
    return weights;
}

double weighted(const ElementBounds& bounds, Index i, double term) {
    const double v = bounds.v[i];
    const double product = v / bounds.variance(i) * term;
    return pick(is_finite(product) & (bounds.k[i] == 0) &
                    (std::abs(v) >= bounds.format.smallest_normal) &
                    (std::abs(v) <= bounds.format.largest),
                product, 0);
}

/// For each row, sum(w term(bounds, i, element offset + i of `values`)).
template <class Term>
std::vector<double> weighted_rows(const RowTasks& tasks, const ElementBounds& bounds, Term term,
                                  const Tensor& values, Index offset) {
    std::vector<double> pieces(tasks.rows() * tasks.pieces());
    tasks.run([&, term, bounds](Index first, Index count, Index piece, Index length) {
        std::array<double, RowTasks::chunk> terms{};
        if (values) {
            values.read(offset + first, std::span(terms).first(count));
        }
#pragma omp simd
        for (Index j = 0; j < count; ++j) {
            terms[j] = weighted(bounds, first + j, term(bounds, first + j, terms[j]));
        }
        for (Index start = 0; start < count; start += length) {
            double total = 0;
#pragma omp simd reduction(+ : total)
            for (Index j = start; j < start + length; ++j) {
                total += terms[j];
            }
            pieces[piece++] = total;
        }
    });
    if (tasks.pieces() == 1) {
        return pieces;
    }
    std::vector<double> rows(tasks.rows());
    for (Index piece = 0; piece < std::ssize(pieces); ++piece) {
        rows[piece / tasks.pieces()] += pieces[piece];
    }
    return rows;
}

class Regression {
  public:
    Regression(const Acceptable& acceptable, std::vector<double> row_weights)
        : acceptable_(&acceptable), tasks_(acceptable.slot.shape),
          size_(element_count(acceptable.slot.shape)), zeros_(or_zeros(nullptr, size_)),
          row_weights_(std::move(row_weights)), weight_(total_of(row_weights_)),
          shares_(tasks_.width() < fewest_rows ? std::vector<double>() : shares_of(row_weights_)) {}

    /// The rms of v / sigma.
    [[nodiscard]] double signal() const { return std::sqrt(weight_ / static_cast<double>(size_)); }

    /// It needs the whole of the bounds, as does `standard_error`.
    template <class Term>
    [[nodiscard]] std::vector<double> row_sums(Term term, const Tensor& values = {}) const {
        return weighted_rows(tasks_, bounds(), term, values, 0);
    }

    [[nodiscard]] double slope(const std::vector<double>& rows) const {
        return total_of(rows) / weight_;
    }

    /// The rms of the rows' own slopes. 0 unless there are many long rows.
    [[nodiscard]] double row_spread(const std::vector<double>& rows) const {
        double squares = 0;
        for (std::size_t row = 0; row < shares_.size(); ++row) {
            squares +=
                shares_[row] > 0 ? shares_[row] * std::pow(rows[row] / row_weights_[row], 2) : 0;
        }
        return std::sqrt(squares);
    }

    /// The least row_spread that a slope of 1 in half of the rows gives.
    [[nodiscard]] double least_spread() const {
        std::vector<double> shares = sorted_positive(shares_);
        shares.resize(shares.size() / 2);
        return std::sqrt(total_of(shares));
    }

    /// Of the slope, with errors clustered by row and by column, since either may share one.
    [[nodiscard]] double standard_error(const Tensor& got, const std::vector<double>& rows) const {
        const double common = slope(rows);
        double by_rows = 0;
        for (std::size_t row = 0; row < rows.size(); ++row) {
            by_rows += std::pow((rows[row] - common * row_weights_[row]) / weight_, 2);
        }
        const ElementBounds whole = bounds();
        std::vector<double> columns(tasks_.width());
        std::vector<double> values(tasks_.width());
        for (Index first = 0; first < size_ && tasks_.width() > 1; first += tasks_.width()) {
            got.read(first, values);
            each(tasks_.width(),
                 [=, bounds = whole, x = values.data(), to = columns.data()](Index j) {
                     const Index i = first + j;
                     to[j] += weighted(bounds, i,
                                       x[j] - bounds.rounded(bounds.v[i]) - common * bounds.v[i]);
                 });
        }
        double by_columns = 0;
        for (const double column : columns) {
            by_columns += std::pow(column / weight_, 2);
        }
        return std::sqrt(std::max(by_rows, by_columns));
    }

  private:
    [[nodiscard]] ElementBounds bounds() const { return {*acceptable_, zeros_}; }

    const Acceptable* acceptable_;
    RowTasks tasks_;
    Index size_;
    Plane zeros_;
    std::vector<double> row_weights_;
    double weight_;
    std::vector<double> shares_;
};

/// The error of a result from the correctly rounded value, whose own error leans wherever the true
/// values crowd within an ulp or two.
constexpr auto from_rounded = [](const ElementBounds& bounds, Index i, double got) {
    return got - bounds.rounded(bounds.v[i]);
};

/// One tensor's lean, and as much of what rounding explains as has been needed so far.
class Lean {
  public:
    Lean(const Acceptable& acceptable, const Tensor& got, const RowSums& sums)
        : acceptable_(&acceptable), got_(&got), regression_(acceptable, sums.weights),
          errors_(sums.errors), slope_(regression_.slope(errors_)),
          spread_(regression_.row_spread(errors_)) {
        // For roundings that the op's formulas lack. A constant that is rounded to storage is off
        // by 0.4 roundoffs in the rms, and so is a row's factor; op by op there are several.
        const Precision& precision = acceptable.precision;
        const bool eager = precision.tier >= Tier::eager;
        const double unit = format_of(acceptable.slot.dtype).unit_roundoff;
        const double library =
            precision.library_error * format_of(precision.accumulator).unit_roundoff;
        floor_ =
            library + std::min((eager ? 1 : 0.3) / regression_.signal(), (eager ? 1 : 0.5) * unit);
        row_floor_ = library + (eager ? 1.2 : 0.6) * unit;
    }

    [[nodiscard]] bool is_explained() const {
        return !(regression_.signal() >= least_signal) || (slope_explained() && rows_explained());
    }

    /// Errors that no shadow has. They may be the same for all elements: up to 2 deviations for a
    /// library function, and 8 for equal values. An operand that many share adds 6 of its own.
    void admit(const Acceptable& remainder) {
        const Bounds& bounds = *remainder.bounds;
        const std::vector<double> rows =
            bounds.variance.empty()
                ? std::vector<double>(errors_.size())
                : regression_.row_sums(
                      [s = bounds.variance.data()](const ElementBounds& b, Index i, double) {
                          return std::copysign(std::sqrt(s[i]), b.v[i]);
                      });
        const double deviation = regression_.slope(rows);
        // A row may be one number times a vector, and that number all but cancelled.
        row_remainder_ = deviations * regression_.row_spread(rows);
        remainder_ = deviation * (2 + 8 * std::sqrt(chance_of_equal(bounds.value))) +
                     2 * bounds.lineage.common_error;
        standard_error_ = regression_.standard_error(*got_, errors_);
    }

    void admit_shadow(const Acceptable& shadow, bool aligned, int stretched_count) {
        const double* x = shadow.bounds->value.data();
        const std::vector<double> stored =
            regression_.row_sums([x](const ElementBounds& b, Index i, double) {
                return from_rounded(b, i, b.rounded(x[i]));
            });
        // The last rounding may hide a lean, or on few distinct values add one.
        const double slope =
            std::max(std::abs(regression_.slope(stored)),
                     std::abs(regression_.slope(regression_.row_sums(
                         [x](const ElementBounds& b, Index i, double) { return x[i] - b.v[i]; }))));
        const double spread = regression_.row_spread(stored);
        shadow_spread_ = std::max(shadow_spread_, spread);
        if (aligned) {
            aligned_slope_ = std::max(aligned_slope_, slope);
        } else {
            shadow_variance_ += slope * slope / stretched_count;
        }
    }

    /// A right kernel's own spread is up to half the limit, and may work against the factor.
    [[nodiscard]] double sensitivity() const {
        return regression_.signal() >= least_signal ? 1.5 * row_limit() / regression_.least_spread()
                                                    : infinity;
    }

    [[nodiscard]] Evidence fault() const {
        return {Evidence::Kind::fault, acceptable_->slot.name,
                slope_explained()
                    ? fmt::format(
                          "each element is within budget, but whole rows are off by factors "
                          "of their own, by {:.2g}% in the rms, where rounding explains {:.2g}%",
                          100 * spread_, 100 * row_limit())
                    : fmt::format(
                          "each element is within budget, but together they are {:.2g}% too "
                          "{}, where rounding explains {:.2g}%",
                          100 * std::abs(slope_), slope_ > 0 ? "large" : "small", 100 * limit()),
                Rule::bias};
    }

  private:
    /// A kernel has its own mix of the shadows' roundings, so it gets half as much again.
    [[nodiscard]] double limit() const {
        const double chance = std::max(std::sqrt(shadow_variance_), standard_error_);
        return floor_ + remainder_ + std::hypot(1.5 * aligned_slope_, deviations * chance);
    }

    /// Twice the rms of 16 rows is a chi-squared of 64, which comes once in ten million.
    /// The largest of the shadows' is above their mean, which makes up for unequal rows.
    [[nodiscard]] double row_limit() const {
        return row_floor_ + std::max(remainder_, row_remainder_) + 2 * shadow_spread_;
    }

    /// Where values crowd, the last rounding may enlarge a lean, or inner noise may undo its own.
    [[nodiscard]] bool slope_explained() const {
        const auto reaches = [this](bool rounds) {
            const double scale = 1 + std::copysign(limit(), slope_);
            const double most = regression_.slope(regression_.row_sums([=](const ElementBounds& b,
                                                                           Index i, double) {
                return from_rounded(b, i, pick(rounds, b.rounded(b.v[i] * scale), b.v[i] * scale));
            }));
            return most / slope_ >= 1;
        };
        return !(std::abs(slope_) > limit()) || reaches(true) || reaches(false);
    }

    [[nodiscard]] bool rows_explained() const { return !(spread_ > row_limit()); }

    const Acceptable* acceptable_;
    const Tensor* got_;
    Regression regression_;
    std::vector<double> errors_; ///< By row.
    double slope_;
    double spread_;
    double floor_ = 0;
    double row_floor_ = 0;
    double remainder_ = 0;
    double row_remainder_ = 0;
    double standard_error_ = 0;
    double aligned_slope_ = 0;
    double shadow_variance_ = 0;
    double shadow_spread_ = 0;
};

bool applies(const Acceptable& acceptable, const Tensor& got, const RowSums& sums) {
    return got && got.size() >= fewest_elements && sums.has_budgets &&
           !acceptable.bounds.lineage().repeats && !acceptable.precision.tolerance;
}

/// The leans of the pass's tensors, by position. `is_settled` drops one that needs no more of the
/// limits, which only grow.
std::map<std::size_t, Lean> leans_of(const Expectation& expected, const Frame& got,
                                     std::span<const Digest> digests,
                                     const std::function<bool(const Lean&)>& is_settled) {
    std::map<std::size_t, Lean> leans;
    for (std::size_t n = 0; n < expected.tensors.size() && expected.shadows; ++n) {
        const Acceptable& tensor = expected.tensors[n];
        if (applies(tensor, got[tensor.slot], digests[n].sums)) {
            leans.try_emplace(n, tensor, got[tensor.slot], digests[n].sums);
        }
    }
    const auto any_left = [&] {
        std::erase_if(leans, [&](const auto& it) { return is_settled(it.second); });
        return !leans.empty();
    };
    if (!any_left()) {
        return leans;
    }
    const Shadows& shadows = *expected.shadows;
    const std::vector<Acceptable> remainder = shadows.remainder();
    for (auto& [n, lean] : leans) {
        lean.admit(remainder[n]);
    }
    for (int index = 0; any_left() && index < shadows.count; ++index) {
        const std::vector<Acceptable> shadow = shadows.run(index);
        for (auto& [n, lean] : leans) {
            lean.admit_shadow(shadow[n], index < shadows.aligned, shadows.count - shadows.aligned);
        }
    }
    return leans;
}

} // namespace

RowSums RowSums::of(const Part& part, const Tensor& got) {
    const auto value = [](const ElementBounds& b, Index i, double) { return b.v[i]; };
    return {weighted_rows(part.tasks, part.bounds, value, {}, 0),
            weighted_rows(part.tasks, part.bounds, from_rounded, got, part.first),
            part.bounds.has_deviations()};
}

void RowSums::add(const RowSums& other) {
    weights.insert(weights.end(), other.weights.begin(), other.weights.end());
    errors.insert(errors.end(), other.errors.begin(), other.errors.end());
    has_budgets = has_budgets || other.has_budgets;
}

Record bias_rule(const Expectation& expected, const Frame& got, std::span<const Digest> digests) {
    Record found;
    for (const auto& [n, lean] : leans_of(expected, got, digests, &Lean::is_explained)) {
        found.push_back(lean.fault());
    }
    return found;
}

std::vector<double> bias_sensitivities(const Expectation& expected, const Frame& got,
                                       std::span<const Digest> digests) {
    std::vector<double> found(expected.tensors.size(), infinity);
    const auto is_useless = [](const Lean& lean) { return !(lean.sensitivity() <= weakest_check); };
    for (const auto& [n, lean] : leans_of(expected, got, digests, is_useless)) {
        found[n] = lean.sensitivity();
    }
    return found;
}

} // namespace gradcheck
