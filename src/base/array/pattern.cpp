#include "base/array/pattern.hpp"

#include "base/core/random.hpp"

#include <algorithm>
#include <bit>

namespace gradcheck {

// Of m terms, m^2 p / 2 pairs are equal, so 8 sqrt(n) of them show each copy of a typical term as
// 32 pairs.
double chance_of_equal(std::span<const double> terms) {
    constexpr std::uint64_t golden = 0x9e37'79b9'7f4a'7c15U;
    const Index n = std::ssize(terms);
    const Index samples = std::min(n, static_cast<Index>(8 * std::sqrt(static_cast<double>(n))));
    if (samples < 2) {
        return 0;
    }
    struct Entry {
        double size = 0;
        double count = 0;
    };
    thread_local std::vector<Entry> table;
    table.assign(std::bit_ceil(2 * static_cast<std::size_t>(samples)), {});
    const auto shift = static_cast<unsigned>(64 - std::countr_zero(table.size()));
    double pairs = 0;
    for (Index k = 0; k < samples; ++k) {
        const double size = std::abs(terms[samples == n ? k : stratified_sample(k, samples, n)]);
        if (size == 0 || !is_finite(size)) {
            continue;
        }
        std::size_t at = (std::bit_cast<std::uint64_t>(size) * golden) >> shift;
        while (table[at].count > 0 && table[at].size != size) {
            at = (at + 1) & (table.size() - 1);
        }
        table[at].size = size;
        pairs += table[at].count++;
    }
    return 2 * pairs / static_cast<double>(samples * (samples - 1));
}

namespace {

struct PartialSums {
    double total = 0;
    double squares = 0;     ///< Of the terms.
    double mean_square = 0; ///< Of the partial sums.
    double largest = 0;
};

/// In order, or in 16 interleaved lanes as vector code adds, whichever gives the larger ones.
PartialSums partial_sums(std::span<const double> terms) {
    constexpr Index width = 16;
    std::array<double, width> lanes{};
    std::array<double, width> lane_squares{};
    std::array<double, width> squares{};
    PartialSums found;
    double serial_squares = 0;
    double steps = 0;
    for (Index first = 0; first < std::ssize(terms); first += width, ++steps) {
        const Index count = std::min(width, std::ssize(terms) - first);
#pragma omp simd
        for (Index lane = 0; lane < count; ++lane) {
            const double term = terms[first + lane];
            lanes[lane] += term;
            lane_squares[lane] += lanes[lane] * lanes[lane];
            squares[lane] += term * term;
        }
        found.total = 0;
        for (const double lane : lanes) {
            found.total += lane;
        }
        serial_squares += found.total * found.total;
        found.largest = std::max(found.largest, std::abs(found.total));
    }
    double in_lanes = 0;
    for (Index lane = 0; lane < width; ++lane) {
        found.squares += squares[lane];
        in_lanes += lane_squares[lane] / width;
        found.largest = std::max(found.largest, std::abs(lanes[lane]));
    }
    found.mean_square = std::max(serial_squares, in_lanes) / steps;
    return found;
}

/// A partial sum lies on a grid of `spacing`, so adding t to it costs what rounding t to that grid
/// does. Returns what those costs add up to, with the terms' signs or without, if it is over 3
/// deviations of a sum of random signs.
double drift_on_grid(std::span<const double> terms, double spacing) {
    const double shift = 1.5 * 0x1p52 * spacing;
    double as_given = 0;
    double unsigned_total = 0;
    double squares = 0;
#pragma omp simd reduction(+ : as_given, unsigned_total, squares)
    for (Index i = 0; i < std::ssize(terms); ++i) {
        const double error = (((terms[i] + shift) - shift) - terms[i]) / spacing;
        as_given += error;
        unsigned_total += pick(terms[i] < 0, -error, error);
        squares += error * error;
    }
    const double drift = std::max(std::abs(as_given), std::abs(unsigned_total));
    return drift * drift > 9 * squares ? drift * spacing : 0;
}

/// Terms that differ can still share their last bits, as integers plus 0.1 do. A serial sum spends
/// all but an eighth of its steps in its three highest binades.
double drift_of(std::span<const double> terms, double top_spacing) {
    constexpr std::size_t parts = 4;
    double drift = 0;
    for (std::size_t part = 0; part < parts; ++part) {
        const std::size_t first = part * terms.size() / parts;
        const auto stretch = terms.subspan(first, (part + 1) * terms.size() / parts - first);
        drift +=
            std::max({drift_on_grid(stretch, top_spacing), drift_on_grid(stretch, top_spacing / 2),
                      drift_on_grid(stretch, top_spacing / 4)});
    }
    return drift;
}

/// Whether the terms follow a curve. Their differences then repeat, and so do the steps of a
/// running mean. Squared differences are twice the variance in random terms; here, a hundredth of
/// that.
bool is_smooth(std::span<const double> terms) {
    constexpr Index fewest = 8;
    const Index n = std::ssize(terms);
    double steps = 0;
    double total = 0;
    double squares = 0;
#pragma omp simd reduction(+ : steps, total, squares)
    for (Index i = 1; i < n; ++i) {
        const double from_first = terms[i] - terms[0];
        steps += (terms[i] - terms[i - 1]) * (terms[i] - terms[i - 1]);
        total += from_first;
        squares += from_first * from_first;
    }
    const auto count = static_cast<double>(n);
    // A straight line has 12 / n^2.
    return n >= fewest &&
           steps < std::max(0.02, 24 / (count * count)) * (squares - total * total / count);
}

/// One operand's lanes together, for sums of any length.
struct Tendency {
    double equal = 0; ///< The chance that two factors of a sum round alike.
    double trend = 0; ///< As in Pattern, over the length of the lane.
    double stray = 0;

    void take_worst(const Tendency& other) {
        equal = std::max(equal, other.equal);
        trend = std::max(trend, other.trend);
        stray = std::max(stray, other.stray);
    }
};

/// The worst lane's, or with `pooled` the mean lane's.
Tendency tendency_along(const Body& body, Index axis, double unit, bool pooled) {
    const Around around(body.shape, axis);
    if (around.count < 2) {
        return {};
    }
    const auto n = static_cast<double>(around.count);
    std::vector<Pattern> lanes(around.outer * around.inner);
    for_each_lane(around, elements(body.value), [&](Index lane, std::span<const double> factors) {
        lanes[lane] = pattern_of(factors, unit);
    });
    Tendency worst;
    Tendency mean;
    const double share = 1 / static_cast<double>(lanes.size());
    for (const Pattern& lane : lanes) {
        const Tendency own{lane.copies / (n - 1), lane.trend / n, lane.stray / n};
        worst.take_worst(own);
        mean = {mean.equal + share * own.equal, mean.trend + share * own.trend,
                mean.stray + share * own.stray};
    }
    return pooled ? mean : worst;
}

Tendency tendency_of(const Factors& factors, double unit) {
    if (factors.axis) {
        return tendency_along(factors.body, *factors.axis, unit, false);
    }
    Tendency worst;
    for (Index axis = 0; axis < std::ssize(factors.body.shape); ++axis) {
        worst.take_worst(tendency_along(factors.body, axis, unit, true));
    }
    return worst;
}

} // namespace

Pattern pattern_of(std::span<const double> terms, double unit) {
    const auto n = static_cast<double>(terms.size());
    bool smooth = false;
    vectorized([&] { smooth = is_smooth(terms); });
    Pattern pattern{.copies = (n - 1) * (smooth ? 1 : chance_of_equal(terms))};
    if (std::ssize(terms) <= longest_plain_sum) {
        return pattern;
    }
    vectorized([&] {
        const PartialSums sums = partial_sums(terms);
        const double expected = sums.total * sums.total / 3 + sums.squares;
        if (!std::isnormal(expected) || !is_finite(sums.mean_square)) {
            return;
        }
        pattern.trend = sums.mean_square / sums.squares;
        pattern.stray = std::max(0.0, sums.mean_square - expected) / sums.squares;
        // Copies multiply the variance u^2 n P / 3, and 8 deviations are to cover twice the drift.
        const double drift = drift_of(terms, 2 * unit * binade(sums.largest)) / (4 * unit);
        const double as_copies = 3 * drift * drift / (n * std::max(expected, sums.mean_square));
        pattern.copies = std::max(pattern.copies, std::min(as_copies, n - 1));
    });
    return pattern;
}

void for_each_lane(const Around& around, const double* values,
                   const std::function<void(Index, std::span<const double>)>& visit) {
    constexpr Index strip = 8; // A cache line of each row.
    const Index n = around.count;
    const Index strips = (around.inner + strip - 1) / strip;
    const Index grain = parallel_grain / (n * std::min(around.inner, strip) + 1);
    parallel_ranges(around.outer * strips, grain, [&](Index begin, Index end) {
        std::vector<double> gathered(around.inner > 1 ? n * strip : 0);
        for (Index task = begin; task < end; ++task) {
            const Index column = task % strips * strip;
            const Index width = std::min(strip, around.inner - column);
            const double* first = values + task / strips * n * around.inner + column;
            for (Index j = 0; j < n && around.inner > 1; ++j) {
                for (Index c = 0; c < width; ++c) {
                    gathered[c * n + j] = first[j * around.inner + c];
                }
            }
            for (Index c = 0; c < width; ++c) {
                visit(task / strips * around.inner + column + c,
                      {around.inner > 1 ? &gathered[c * n] : first, static_cast<std::size_t>(n)});
            }
        }
    });
}

Pattern pattern_of_products(const Factors& a, const Factors& b, Index terms, double unit) {
    if (terms <= longest_plain_sum) {
        return {};
    }
    const Tendency x = tendency_of(a, unit);
    const Tendency y = tendency_of(b, unit);
    const auto n = static_cast<double>(terms);
    // Products repeat only where both factors do. One factor's order shows in the partial sums as
    // far as the other is constant, and a constant has a trend of n / 3.
    return {.copies = (n - 1) * std::min(x.equal, y.equal),
            .stray = 3 * n * std::max(x.stray * y.trend, y.stray * x.trend)};
}

} // namespace gradcheck
