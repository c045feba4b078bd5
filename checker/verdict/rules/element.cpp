#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/heat_map.hpp"
#include "checker/verdict/rules.hpp"
#include "checker/verdict/rules/non_finite.hpp"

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
    std::array<Index, histogram_edges.size()> above{};
    std::vector<Offender> worst;
    std::vector<Index> mismatches; ///< Of another kind than their truth, and not ranked.

    void add(const Tally& other) {
        for (const auto sum : {&Tally::error_squares, &Tally::value_squares, &Tally::sigma_squares,
                               &Tally::measured, &Tally::kinks, &Tally::unbounded}) {
            this->*sum += other.*sum;
        }
        max_ulps = std::max(max_ulps, other.max_ulps);
        std::transform(above.begin(), above.end(), other.above.begin(), above.begin(), std::plus());
        worst.insert(worst.end(), other.worst.begin(), other.worst.end());
        mismatches.insert(mismatches.end(), other.mismatches.begin(), other.mismatches.end());
        keep_worst();
    }

    void add_wrong(std::span<const Index> positions) {
        for (Index& count : above) {
            count += std::ssize(positions);
        }
        for (const Index position : positions.first(std::min(positions.size(), worst_kept))) {
            worst.push_back({infinity, position});
        }
        keep_worst();
    }

    void keep_worst() {
        const auto kept = static_cast<Index>(std::min(worst.size(), worst_kept));
        std::partial_sort(worst.begin(), worst.begin() + kept, worst.end());
        worst.resize(kept);
    }
};

void measure_errors(const ElementBounds rule, Index first, Index count, const double* got,
                    Tally& tally) {
    double errors = 0;
    double values = 0;
    double sigmas = 0;
    double measured = 0;
    double kinks = 0;
    double unbounded = 0;
    double ulps = 0;
#pragma omp simd reduction(+ : errors, values, sigmas, measured, kinks, unbounded)                 \
    reduction(max : ulps)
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
        kinks += pick(rule.k[i] > 0, 1, 0);
        unbounded += pick(rule.doubtful_radius(i) < infinity, 0, 1);
        ulps = larger(pick(in_ulps < infinity, in_ulps, 0), ulps);
    }
    tally.error_squares = errors;
    tally.value_squares = values;
    tally.sigma_squares = sigmas;
    tally.measured = measured;
    tally.kinks = kinks;
    tally.unbounded = unbounded;
    tally.max_ulps = ulps;
}

void rank_elements(const ElementBounds rule, Index first, Index count, const double* got,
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
            if (used[j] > 1 && !(is_finite(got[j]) && is_finite(rule.v[first + j]))) {
                tally.mismatches.push_back(first + j);
                used[j] = -1;
            }
        }
        most = *std::max_element(used.begin(), used.begin() + count);
    }
    for (std::size_t bin = 0; bin < histogram_edges.size() && most > histogram_edges[bin]; ++bin) {
        tally.above[bin] =
            std::count_if(used.begin(), used.begin() + count,
                          [edge = histogram_edges[bin]](double u) { return u > edge; });
    }
    for (Index j = 0; j < count; ++j) {
        if (used[j] > 1 || (used[j] == most && most >= 0)) {
            tally.worst.push_back({used[j], first + j});
            if (most <= 1) {
                break;
            }
        }
    }
    tally.keep_worst();
}

Tally tally_elements(const Tensor& got, const ElementBounds& rule) {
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

Element element_at(const ElementBounds& rule, const Tensor& got, const Shape& shape, Index i) {
    const double value = got.at(i);
    const double want = rule.v[i];
    const double allowed =
        rule.allowed(i) + rule.k[i] + rule.output_rounding(i, is_finite(value) ? value : want);
    return {unravel(i, shape),
            value,
            want,
            is_finite(want) ? allowed : 0,
            rule.use(i, value),
            is_finite(rule.k[i]) ? rule.k[i] : 0};
}

Ranking ranking_of(const Tally& tally, const ElementBounds& rule, const Tensor& got,
                   const Shape& shape) {
    Ranking ranking;
    Index rest = got.size();
    for (std::size_t bin = 0; bin < histogram_edges.size(); ++bin) {
        ranking.histogram[bin] = rest - tally.above[bin];
        rest = tally.above[bin];
        ranking.failed = histogram_edges[bin] == 1 ? rest : ranking.failed;
    }
    ranking.histogram.back() = rest;
    for (const Offender& offender : tally.worst) {
        if (offender.used > 1 || ranking.worst.empty()) {
            ranking.worst.push_back(element_at(rule, got, shape, offender.position));
        }
    }
    return ranking;
}

std::vector<bool> failing_among(const ElementBounds& rule, const Tensor& got,
                                std::span<const Index> wrong_kinds) {
    std::vector<bool> failing;
    for (const double value : got.values()) {
        const Index i = std::ssize(failing);
        failing.push_back(is_finite(value) && is_finite(rule.v[i]) &&
                          rule.finite_use(i, value) > 1);
    }
    for (const Index position : wrong_kinds) {
        failing[position] = true;
    }
    return failing;
}

} // namespace

std::vector<bool> failing_elements(const Acceptable& acceptable, const Tensor& got) {
    const Plane zeros = or_zeros(nullptr, got.size());
    const ElementBounds rule(acceptable, zeros);
    const Tally tally = tally_elements(got.contiguous(), rule);
    return failing_among(rule, got, sort_mismatches(acceptable, got, tally.mismatches).wrong);
}

Record element_rule(const Acceptable& acceptable, const Tensor& got) {
    const Slot& slot = acceptable.slot;
    const Plane zeros = or_zeros(nullptr, got.size());
    const ElementBounds rule(acceptable, zeros);
    Tally tally = tally_elements(got.contiguous(), rule);
    const Mismatches mismatches = sort_mismatches(acceptable, got, tally.mismatches);
    tally.add_wrong(mismatches.wrong);

    const Index unjudged = std::max(static_cast<Index>(tally.unbounded), mismatches.undecided);
    Evidence found{.kind = Evidence::Kind::agreement,
                   .tensor = slot.name,
                   .ranking = ranking_of(tally, rule, got, slot.shape),
                   .accuracy = Accuracy{
                       got.size() - unjudged, static_cast<Index>(tally.kinks), tally.max_ulps,
                       tally.value_squares > 0
                           ? std::sqrt(tally.error_squares) / std::sqrt(tally.value_squares)
                           : 0,
                       tally.measured > 0 ? std::sqrt(tally.sigma_squares / tally.measured) : 0}};
    if (found.ranking->failed > 0) {
        found.kind = Evidence::Kind::fault;
        found.rule = mismatches.wrong.empty() ? Rule::element : Rule::non_finite;
        found.message = fmt::format(
            "{} of {} elements are {}", found.ranking->failed, got.size(),
            mismatches.wrong.empty()
                ? "outside the budget"
                : "wrong, with NaN or infinity where the truth has none or the reverse");
        found.ranking->heat_maps =
            heat_maps(slot.shape, failing_among(rule, got, mismatches.wrong));
    } else if (mismatches.undecided > 0) {
        found.kind = Evidence::Kind::doubt;
        found.message = fmt::format("{} of {} elements {}", mismatches.undecided, got.size(),
                                    mismatches.reason);
    } else if (mismatches.overflowed > 0) {
        found.message = fmt::format("{} elements are infinite, with the right sign, since they are "
                                    "formed from an output that overflows",
                                    mismatches.overflowed);
    }
    return {found};
}

} // namespace gradcheck
