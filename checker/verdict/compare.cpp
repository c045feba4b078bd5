#include "checker/verdict/compare.hpp"

#include "checker/verdict/heat_map.hpp"
#include "checker/verdict/yardstick.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

constexpr Index chunk = 2048;
constexpr std::size_t worst_kept = 8;

struct Offender {
    double used = 0;
    Index position = 0;

    bool operator<(const Offender& other) const {
        return used > other.used || (used == other.used && position < other.position);
    }
};

/// The sums and extremes of some elements.
struct Tally {
    double error_squares = 0;
    double value_squares = 0;
    double sigma_squares = 0;
    double measured = 0; ///< Elements in those sums.
    double kinks = 0;
    double unbounded = 0;
    double max_ulps = 0;
    double largest = 0;           ///< Of the significant true values.
    double keenest = 0;           ///< The largest |v| over what may hide in it.
    double keenest_off_kinks = 0; ///< The same without the slack.
    std::array<Index, histogram_edges.size()> above{};
    std::vector<Offender> worst;

    void add(const Tally& other) {
        for (const auto sum : {&Tally::error_squares, &Tally::value_squares, &Tally::sigma_squares,
                               &Tally::measured, &Tally::kinks, &Tally::unbounded}) {
            this->*sum += other.*sum;
        }
        for (const auto most :
             {&Tally::max_ulps, &Tally::largest, &Tally::keenest, &Tally::keenest_off_kinks}) {
            this->*most = std::max(this->*most, other.*most);
        }
        std::transform(above.begin(), above.end(), other.above.begin(), above.begin(), std::plus());
        worst.insert(worst.end(), other.worst.begin(), other.worst.end());
        keep_worst();
    }

    void keep_worst() {
        const auto kept = static_cast<Index>(std::min(worst.size(), worst_kept));
        std::partial_sort(worst.begin(), worst.begin() + kept, worst.end());
        worst.resize(kept);
    }
};

void measure_errors(const Yardstick rule, Index first, Index count, const double* got,
                    Tally& tally) {
    double errors = 0;
    double values = 0;
    double sigmas = 0;
    double measured = 0;
    double ulps = 0;
#pragma omp simd reduction(+ : errors, values, sigmas, measured) reduction(max : ulps)
    for (Index j = 0; j < count; ++j) {
        const Index i = first + j;
        const double raw = rule.error(i, got[j]);
        const double value = rule.v[i];
        const bool counts =
            (std::abs(raw) < 0x1p480) & (std::abs(value) < 0x1p480) & (rule.k[i] == 0);
        const double error = pick(counts, raw, 0);
        const double square = error * error / rule.variance(i);
        const double in_ulps = std::abs(error) / ulp(rule.format, value);
        errors += error * error;
        values += pick(counts, value * value, 0);
        sigmas += pick(square < 0x1p960, square, 0);
        measured += pick(counts, 1, 0);
        ulps = larger(pick(in_ulps < infinity, in_ulps, 0), ulps);
    }
    tally.error_squares = errors;
    tally.value_squares = values;
    tally.sigma_squares = sigmas;
    tally.measured = measured;
    tally.max_ulps = ulps;
}

void measure_power(const Yardstick rule, Index first, Index count, Tally& tally) {
    double kinks = 0;
    double unbounded = 0;
    double largest = 0;
    double keenest = 0;
    double off_kinks = 0;
#pragma omp simd reduction(+ : kinks, unbounded) reduction(max : largest, keenest, off_kinks)
    for (Index i = first; i < first + count; ++i) {
        const double size = std::abs(rule.v[i]);
        const bool finite = size <= rule.format.largest;
        const double magnitude = pick(finite & rule.significant(i), size, 0);
        const double hidden = pick(finite, rule.allowed(i) + ulp(rule.format, size), 1);
        kinks += pick(rule.k[i] > 0, 1, 0);
        unbounded += pick(hidden + rule.k[i] < infinity, 0, 1);
        largest = larger(magnitude, largest);
        keenest = larger(magnitude / (hidden + rule.k[i]), keenest);
        off_kinks = larger(magnitude / hidden, off_kinks);
    }
    tally.kinks = kinks;
    tally.unbounded = unbounded;
    tally.largest = largest;
    tally.keenest = keenest;
    tally.keenest_off_kinks = off_kinks;
}

void rank_elements(const Yardstick rule, Index first, Index count, const double* got,
                   Tally& tally) {
    std::array<double, chunk> used;
    double most = 0;
#pragma omp simd reduction(max : most)
    for (Index j = 0; j < count; ++j) {
        const double share = rule.finite_use(first + j, got[j]);
        used[j] = pick(is_finite(got[j]) & is_finite(rule.v[first + j]), share, infinity);
        most = larger(used[j], most);
    }
    if (most == infinity) {
        for (Index j = 0; j < count; ++j) {
            used[j] = rule.use(first + j, got[j]);
        }
        most = *std::max_element(used.begin(), used.begin() + count);
    }
    for (std::size_t bin = 0; bin < histogram_edges.size() && most > histogram_edges[bin]; ++bin) {
        tally.above[bin] =
            std::count_if(used.begin(), used.begin() + count,
                          [edge = histogram_edges[bin]](double u) { return u > edge; });
    }
    for (Index j = 0; j < count; ++j) {
        if (used[j] > 1 || used[j] == most) {
            tally.worst.push_back({used[j], first + j});
            if (most <= 1) {
                break;
            }
        }
    }
    tally.keep_worst();
}

Tally tally_elements(const Tensor& got, const Yardstick& rule) {
    const Index size = got.size();
    std::vector<Tally> parts((size + parallel_grain - 1) / parallel_grain);
    parallel_ranges(size, parallel_grain, [&](Index begin, Index end) {
        std::array<double, chunk> values;
        for (Index first = begin; first < end; first += chunk) {
            const Index count = std::min(chunk, end - first);
            got.read(first, std::span(values).first(count));
            Tally tally;
            vectorized([&] {
                rank_elements(rule, first, count, values.data(), tally);
                measure_errors(rule, first, count, values.data(), tally);
                measure_power(rule, first, count, tally);
            });
            parts[begin / parallel_grain].add(tally);
        }
    });
    Tally total;
    for (const Tally& part : parts) {
        total.add(part);
    }
    return total;
}

void explain_failure(const Tensor& got, const Expected& expected, TensorResult& result) {
    const Element& worst = result.worst.front();
    const bool finite = is_finite(worst.got) && is_finite(worst.want);
    result.status = Status::fail;
    result.rule = finite ? "element" : "non_finite";
    result.message =
        fmt::format("{} of {} elements are {}", result.failed, result.elements,
                    finite ? "outside the budget"
                           : "wrong, with NaN or infinity where the truth has none or the reverse");
    result.heat_maps = heat_maps(result.shape, failing_elements(got, expected, result.precision));
}

/// A tensor that is zero, or underflows, only has to be within budget.
void judge_power(const Tally& tally, const Expected& expected, const Format& format,
                 TensorResult& result) {
    const double underflow =
        result.precision.flush_to_zero ? 1024 * format.smallest_normal : 128 * format.smallest;
    const double keenest = expected.exact_kinks ? tally.keenest_off_kinks : tally.keenest;
    if (tally.unbounded > 0) {
        result.status = Status::inconclusive;
        result.message = fmt::format(
            "rounding could change {} of {} elements without bound, so they cannot be judged",
            result.elements - result.compared, result.elements);
    } else if (tally.largest > underflow && keenest * weakest_check < 1) {
        result.status = Status::inconclusive;
        result.message =
            fmt::format("the check would miss an error below {:.3g}%: on this data, {} is as large "
                        "as the result",
                        100 / keenest,
                        result.precision.tolerance ? "the tolerance"
                                                   : "the rounding that a correct kernel may have");
    }
}

} // namespace

Element judge_element(const Slot& slot, const Tensor& got, const Expected& expected,
                      const Precision& precision, Index position) {
    const Plane zeros = or_zeros(nullptr, got.size());
    const Yardstick rule(expected, precision, got.dtype(), zeros);
    const double value = got.at(position);
    const double want = rule.v[position];
    const double allowed = rule.allowed(position) + rule.k[position] +
                           rule.output_rounding(position, is_finite(value) ? value : want);
    return {unravel(position, slot.shape), value, want, is_finite(want) ? allowed : 0,
            rule.use(position, value)};
}

std::vector<bool> failing_elements(const Tensor& got, const Expected& expected,
                                   const Precision& precision) {
    const Plane zeros = or_zeros(nullptr, got.size());
    const Yardstick rule(expected, precision, got.dtype(), zeros);
    std::vector<bool> failing;
    for (const double value : got.values()) {
        failing.push_back(rule.use(std::ssize(failing), value) > 1);
    }
    return failing;
}

TensorResult judge_elements(const Slot& slot, const Tensor& got, const Expected& expected,
                            const Precision& precision) {
    const Plane zeros = or_zeros(nullptr, got.size());
    const Yardstick rule(expected, precision, got.dtype(), zeros);
    const Tally tally = tally_elements(got.contiguous(), rule);

    TensorResult result{.name = slot.name,
                        .order = slot.order,
                        .precision = precision,
                        .shape = slot.shape,
                        .elements = got.size()};
    result.compared = result.elements - static_cast<Index>(tally.unbounded);
    result.on_kink = static_cast<Index>(tally.kinks);
    result.max_ulps = tally.max_ulps;
    result.rms_relative = tally.value_squares > 0
                              ? std::sqrt(tally.error_squares) / std::sqrt(tally.value_squares)
                              : 0;
    result.rms_sigma = tally.measured > 0 ? std::sqrt(tally.sigma_squares / tally.measured) : 0;
    if (tally.largest > 0) {
        result.sensitivity = 1 / tally.keenest;
    }
    Index rest = result.elements;
    for (std::size_t bin = 0; bin < histogram_edges.size(); ++bin) {
        result.histogram[bin] = rest - tally.above[bin];
        rest = tally.above[bin];
        result.failed = histogram_edges[bin] == 1 ? rest : result.failed;
    }
    result.histogram.back() = rest;
    for (const Offender& offender : tally.worst) {
        if (offender.used > 1 || result.worst.empty()) {
            result.worst.push_back(
                judge_element(slot, got, expected, precision, offender.position));
        }
    }
    if (result.failed > 0) {
        explain_failure(got, expected, result);
    } else {
        judge_power(tally, expected, rule.format, result);
    }
    return result;
}

} // namespace gradcheck
