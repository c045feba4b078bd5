#include "checker/verdict/heat_map.hpp"
#include "checker/verdict/parts.hpp"
#include "checker/verdict/rules.hpp"
#include "checker/verdict/rules/non_finite.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

constexpr Index chunk = 2048;
constexpr std::size_t worst_kept = 8;

void keep_worst(Tally& tally) {
    auto& worst = tally.worst;
    const auto kept = static_cast<Index>(std::min(worst.size(), worst_kept));
    std::partial_sort(worst.begin(), worst.begin() + kept, worst.end());
    worst.resize(kept);
}

void add_wrong(Tally& tally, std::span<const Index> positions) {
    for (Index& count : tally.above) {
        count += std::ssize(positions);
    }
    for (const Index position : positions.first(std::min(positions.size(), worst_kept))) {
        tally.worst.push_back({infinity, position});
    }
    keep_worst(tally);
}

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

void rank_elements(const Part& part, Index first, Index count, const double* got, Tally& tally) {
    const ElementBounds rule = part.bounds;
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
                tally.mismatches.push_back(part.first + first + j);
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
            tally.worst.push_back({used[j], part.first + first + j});
            if (most <= 1) {
                break;
            }
        }
    }
    keep_worst(tally);
}

Tally tally_elements(const Acceptable& acceptable, const Tensor& got) {
    const Tensor dense = got.contiguous();
    return over_parts(acceptable, [&](const Part& part) { return Tally::of(part, dense); });
}

Element element_at(const Acceptable& acceptable, const Tensor& got, Index position) {
    const Bounds own = acceptable.bounds.part(position, 1);
    const Plane zeros = or_zeros(nullptr, 1);
    const ElementBounds rule(acceptable, own, zeros);
    const double value = got.at(position);
    const double want = rule.v[0];
    const double allowed =
        rule.allowed(0) + rule.k[0] + rule.output_rounding(0, is_finite(value) ? value : want);
    return {unravel(position, acceptable.slot.shape),
            value,
            want,
            is_finite(want) ? allowed : 0,
            rule.use(0, value),
            is_finite(rule.k[0]) ? rule.k[0] : 0};
}

Ranking ranking_of(const Tally& tally, const Acceptable& acceptable, const Tensor& got) {
    Ranking ranking;
    Index rest = got.size();
    for (std::size_t bin = 0; bin < histogram_edges.size(); ++bin) {
        ranking.histogram[bin] = rest - tally.above[bin];
        rest = tally.above[bin];
        ranking.failed = histogram_edges[bin] == 1 ? rest : ranking.failed;
    }
    ranking.histogram.back() = rest;
    for (const Tally::Offender& offender : tally.worst) {
        if (offender.used > 1 || ranking.worst.empty()) {
            ranking.worst.push_back(element_at(acceptable, got, offender.position));
        }
    }
    return ranking;
}

std::vector<bool> failing_among(const Acceptable& acceptable, const Tensor& got,
                                std::span<const Index> wrong_kinds) {
    const Plane zeros = or_zeros(nullptr, got.size());
    const ElementBounds rule(acceptable, zeros);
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

Tally Tally::of(const Part& part, const Tensor& got) {
    std::vector<Tally> ranges((part.count + parallel_grain - 1) / parallel_grain);
    parallel_ranges(part.count, parallel_grain, [&](Index begin, Index end) {
        std::array<double, chunk> values;
        for (Index first = begin; first < end; first += chunk) {
            const Index count = std::min(chunk, end - first);
            got.read(part.first + first, std::span(values).first(count));
            Tally tally;
            vectorized([&] {
                rank_elements(part, first, count, values.data(), tally);
                measure_errors(part.bounds, first, count, values.data(), tally);
            });
            ranges[begin / parallel_grain].add(tally);
        }
    });
    Tally total;
    for (const Tally& range : ranges) {
        total.add(range);
    }
    return total;
}

void Tally::add(const Tally& other) {
    for (const auto sum : {&Tally::error_squares, &Tally::value_squares, &Tally::sigma_squares,
                           &Tally::measured, &Tally::kinks, &Tally::unbounded}) {
        this->*sum += other.*sum;
    }
    max_ulps = std::max(max_ulps, other.max_ulps);
    std::transform(above.begin(), above.end(), other.above.begin(), above.begin(), std::plus());
    worst.insert(worst.end(), other.worst.begin(), other.worst.end());
    mismatches.insert(mismatches.end(), other.mismatches.begin(), other.mismatches.end());
    keep_worst(*this);
}

std::vector<bool> failing_elements(const Acceptable& acceptable, const Tensor& got) {
    const Tally tally = tally_elements(acceptable, got);
    return failing_among(acceptable, got, sort_mismatches(acceptable, got, tally.mismatches).wrong);
}

Record element_rule(const Acceptable& acceptable, const Tensor& got) {
    return element_rule(acceptable, got, tally_elements(acceptable, got));
}

Record element_rule(const Acceptable& acceptable, const Tensor& got, Tally tally) {
    const Slot& slot = acceptable.slot;
    const Mismatches mismatches = sort_mismatches(acceptable, got, tally.mismatches);
    add_wrong(tally, mismatches.wrong);

    const Index unjudged = std::max(static_cast<Index>(tally.unbounded), mismatches.undecided);
    Evidence found{.kind = Evidence::Kind::agreement,
                   .tensor = slot.name,
                   .ranking = ranking_of(tally, acceptable, got),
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
            heat_maps(slot.shape, failing_among(acceptable, got, mismatches.wrong));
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
