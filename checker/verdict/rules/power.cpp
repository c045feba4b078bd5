// How small an error the bounds would show. It follows from the bounds alone.

#include "base/core/random.hpp"
#include "checker/verdict/parts.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

namespace gradcheck {
namespace {

using Row = Survey::Row;

Survey survey_of_rows(const ElementBounds& shared, const RowTasks& tasks) {
    std::vector<Row> pieces(tasks.rows() * tasks.pieces());
    Survey found;
    std::mutex mutex;
    tasks.run([&](Index first, Index count, Index piece, Index length) {
        const ElementBounds bounds = shared; // In registers, or the loop would not vectorise.
        std::array<double, RowTasks::chunk> resolutions;
        std::array<double, RowTasks::chunk> sizes;
        std::array<double, RowTasks::chunk> reaches;
        double sharp = 0;
        double unbounded = 0;
        double widest = 0;
#pragma omp simd reduction(+ : sharp, unbounded) reduction(max : widest)
        for (Index j = 0; j < count; ++j) {
            const Index i = first + j;
            const bool shows = bounds.shows_relative_error(i);
            const double radius = bounds.doubtful_radius(i);
            sizes[j] = pick(shows, std::abs(bounds.v[i]), 0);
            resolutions[j] = pick(shows, sizes[j] / bounds.hidden(i), -1);
            reaches[j] = pick(shows, sizes[j] + bounds.hidden(i), 0);
            sharp += pick(resolutions[j] * weakest_check >= 1, 1, 0);
            unbounded += pick(radius < infinity, 0, 1);
            widest = larger(pick(radius < infinity, radius, 0), widest);
        }
        for (Index start = 0; start < count; start += length) {
            double resolution = -1;
            double peak = 0;
            double reach = 0;
#pragma omp simd reduction(max : resolution, peak, reach)
            for (Index j = start; j < start + length; ++j) {
                resolution = larger(resolutions[j], resolution);
                peak = larger(sizes[j], peak);
                reach = larger(reaches[j], reach);
            }
            pieces[piece++] = {resolution, peak, reach};
        }
        const std::scoped_lock lock(mutex);
        found.sharp += static_cast<Index>(sharp);
        found.unbounded += static_cast<Index>(unbounded);
        found.widest = std::max(found.widest, widest);
    });
    for (Index piece = 0; piece < std::ssize(pieces) && tasks.pieces() > 1; ++piece) {
        const Row own = pieces[piece];
        Row& row = pieces[piece / tasks.pieces()];
        row = piece % tasks.pieces() == 0
                  ? own
                  : Row{std::max(row.resolution, own.resolution), std::max(row.peak, own.peak),
                        std::max(row.reach, own.reach)};
    }
    pieces.resize(tasks.rows());
    found.rows = std::move(pieces);
    return found;
}

/// The value that has `rank` smaller ones before it.
double ranked(std::vector<double> values, Index rank) {
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[rank];
}

/// The resolution that one element in eight reaches, so that no one column speaks for the rest. An
/// element below 1/64 of its row's peak counts as that large.
double resolution_of_columns(const Survey& found, double negligible) {
    std::vector<double> resolutions;
    for (const Survey::Sample& sample : found.samples) {
        if (sample.size + sample.hidden > negligible) {
            resolutions.push_back(std::max(sample.size, sample.row_peak / 64) / sample.hidden);
        }
    }
    const Index count = std::ssize(resolutions);
    return count == 0 ? infinity : ranked(std::move(resolutions), count - 1 - count / 8);
}

struct Bulk {
    double sensitivity;
    double typical_peak;
    /// A row's best element is no more than 4 times as sharp as the bulk. Normal data gives 2.
    bool even_rows;
};

/// Of the elements that could be larger than `negligible` and pass. None if there is none.
std::optional<Bulk> bulk_of(const Survey& found, Index width, double negligible) {
    std::vector<double> resolutions;
    std::vector<double> peaks;
    for (const Row& row : found.rows) {
        if (row.reach > negligible) {
            resolutions.push_back(row.resolution);
            peaks.push_back(row.peak);
        }
    }
    const Index rows = std::ssize(peaks);
    if (rows == 0) {
        return std::nullopt;
    }
    // Any half of the rows holds one that does as well as this.
    const double of_rows = ranked(std::move(resolutions), std::max<Index>(rows / 2 - 1, 0));
    const double of_columns = resolution_of_columns(found, negligible);
    // The median peak of rows of 8 is what one element in 12 reaches; shorter rows make up for
    // that.
    const Index below_peak = width < 8 ? rows - 1 - rows * width / 16 : rows / 2;
    return Bulk{1 / std::min(of_rows, of_columns), ranked(std::move(peaks), below_peak),
                of_rows <= 4 * of_columns};
}

/// A saturated tail has no relative accuracy, but it is held to zero if it would vanish beside the
/// sharp part of its tensor in a sum in bf16.
double negligible_size(const Survey& found) {
    double peak = 0;
    for (const Row& row : found.rows) {
        peak = std::max(peak, row.resolution * weakest_check >= 1 ? row.peak : 0);
    }
    return peak * format_of(DType::bf16).unit_roundoff / 2;
}

/// Elements by their budget, over the larger of their own row's peak and a typical one's.
struct Widths {
    Index blunt = 0; ///< As the next, but with the slack that is not the op's own freedom.
    Index over_quarter = 0;
    Index over_one = 0; ///< This and the next count no zeros, which have no size to be wrong by.
    Index over_four = 0;

    void add(const Widths& other) {
        blunt += other.blunt;
        over_quarter += other.over_quarter;
        over_one += other.over_one;
        over_four += other.over_four;
    }
};

Widths widths_of(const Part& part, const Survey& survey, double typical_peak) {
    const ElementBounds& bounds = part.bounds;
    Widths found;
    for (Index i = 0; i < part.count; ++i) {
        const double own = std::abs(bounds.v[i]);
        const double peak = survey.rows[(part.first + i) / part.tasks.width()].peak;
        const double size = std::max({own, peak, typical_peak});
        const double width = bounds.allowed(i) / size;
        found.blunt += static_cast<Index>(bounds.doubtful_radius(i) > weakest_check * size);
        if (width > weakest_check && own <= bounds.format.largest) {
            ++found.over_quarter;
            found.over_one += static_cast<Index>(width > 1 && bounds.shows_relative_error(i));
            found.over_four += static_cast<Index>(width > 4 && bounds.shows_relative_error(i));
        }
    }
    return found;
}

} // namespace

Survey Survey::of(const Part& part) {
    Survey found = survey_of_rows(part.bounds, part.tasks);
    // So many place the resolution of the columns within 1%.
    const Index samples = std::min<Index>(part.of, 4096);
    for (Index n = part.first * samples / part.of; n < samples; ++n) {
        const Index i = stratified_sample(n, samples, part.of) - part.first;
        if (i >= part.count) {
            break;
        }
        if (i >= 0 && part.bounds.shows_relative_error(i)) {
            found.samples.push_back({std::abs(part.bounds.v[i]), part.bounds.hidden(i),
                                     found.rows[i / part.tasks.width()].peak});
        }
    }
    return found;
}

void Survey::add(const Survey& other) {
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
    samples.insert(samples.end(), other.samples.begin(), other.samples.end());
    sharp += other.sharp;
    unbounded += other.unbounded;
    widest = std::max(widest, other.widest);
}

Record power_rule(const Acceptable& acceptable, const Survey& found,
                  const std::function<double()>& of_whole_rows) {
    const std::string& name = acceptable.slot.name;
    const Index size = element_count(acceptable.slot.shape);
    const Index width = RowTasks(acceptable.slot.shape).width();

    const std::optional<Bulk> whole = bulk_of(found, width, 0);
    Power power{whole ? std::optional(whole->sensitivity) : std::nullopt, found.sharp};
    const double negligible = negligible_size(found);
    const bool has_tail =
        whole && (whole->sensitivity > weakest_check || whole->typical_peak < negligible);
    std::optional<Bulk> bulk = has_tail ? bulk_of(found, width, negligible) : whole;
    const double typical_peak =
        bulk ? std::max(bulk->typical_peak, negligible / weakest_check) : infinity;
    const auto of_part = [&](const Part& part) { return widths_of(part, found, typical_peak); };
    const Widths widths =
        found.widest > weakest_check * typical_peak ? over_parts(acceptable, of_part) : Widths{};
    const Index wide = widths.over_quarter;
    // The wider the budgets, the fewer of them it takes.
    bool much_is_wide = wide > 0 && (4 * widths.over_one >= size || 16 * widths.over_four >= size);
    // Errors that each element's budget admits may still show in the means of rows.
    if (of_whole_rows && bulk && (bulk->sensitivity > weakest_check || much_is_wide) &&
        bulk->sensitivity < 2 * weakest_check && bulk->even_rows) {
        const double together = of_whole_rows();
        bulk->sensitivity = std::min(bulk->sensitivity, together);
        power.sensitivity = std::min(*power.sensitivity, together);
        much_is_wide = much_is_wide && together > weakest_check;
    }

    using enum Evidence::Kind;
    Record evidence{{.kind = remark, .tensor = name, .power = power}};
    const char* cause = acceptable.precision.tolerance
                            ? "the tolerance"
                            : "the rounding that a correct kernel may have";
    if (found.unbounded > 0) {
        evidence.push_back(
            {doubt, name,
             fmt::format(
                 "rounding could change {} of {} elements without bound, so they cannot be judged",
                 found.unbounded, size)});
    } else if (bulk && bulk->sensitivity > weakest_check) {
        evidence.push_back({doubt, name,
                            fmt::format("the check would miss an error below {:.3g}%: on this "
                                        "data, {} is too large a part of the result",
                                        100 * bulk->sensitivity, cause)});
    } else if (much_is_wide) {
        evidence.push_back({doubt, name,
                            fmt::format("in {} of {} elements, {} is too large to tell right from "
                                        "wrong",
                                        wide, size, cause)});
    } else {
        if (power.sensitivity > weakest_check) {
            evidence.push_back(
                {remark, name, "much of it is negligible, and was only held near zero"});
        }
        if (widths.blunt > 0) {
            evidence.push_back({omission, name,
                                fmt::format("{} of {} elements of {} (their budgets are too wide)",
                                            widths.blunt, size, name)});
        }
    }
    return evidence;
}

} // namespace gradcheck
