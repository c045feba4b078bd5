#include "checker/diagnosis/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace gradcheck::diagnosis {
namespace {

std::vector<Index> all_positions(const Failure& failure) {
    std::vector<Index> positions(failure.got.size());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
}

/// The factors c for which every got is c want, within the budget.
struct Factors {
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
    Index witnesses = 0; ///< Elements that pin it down well enough to tell it from 1.

    [[nodiscard]] double middle() const { return (low + high) / 2; }
};

std::optional<Factors> fit_factor(const Failure& failure, const std::vector<Index>& positions) {
    const auto resolution = [&](Index i) {
        const double ratio = std::abs(failure.want[i]) / failure.budget[i];
        return std::isfinite(ratio) ? ratio : 0;
    };
    const auto sharpest =
        std::max_element(positions.begin(), positions.end(),
                         [&](Index a, Index b) { return resolution(a) < resolution(b); });
    if (sharpest == positions.end() || failure.got[*sharpest] == 0) {
        return std::nullopt;
    }
    const double rough = failure.got[*sharpest] / failure.want[*sharpest];
    Factors fit;
    for (const Index i : positions) {
        const double ratio = failure.got[i] / failure.want[i];
        if (!std::isfinite(ratio)) {
            if (std::binary_search(failure.failing.begin(), failure.failing.end(), i)) {
                return std::nullopt;
            }
            continue;
        }
        // Twice, since a scaled value may round in a coarser binade.
        const double margin = 2 * failure.budget[i] * std::abs(rough / failure.want[i]);
        fit.low = std::max(fit.low, ratio - margin);
        fit.high = std::min(fit.high, ratio + margin);
        fit.witnesses += 2 * margin < std::abs(rough - 1) && margin < std::abs(rough) / 8 ? 1 : 0;
    }
    return fit.low <= fit.high && fit.witnesses > 0 ? std::optional(fit) : std::nullopt;
}

struct Meaning {
    double value;
    std::string text;
};

/// Factors that a slip in a formula gives, the likeliest first.
std::vector<Meaning> meanings(const Failure& failure, const Call& call) {
    std::vector<Meaning> all{{2, "2"}, {0.5, "1/2"}};
    for (const auto& [name, value] : call.attrs) {
        if (value.is<double>() && value.number() != 1) {
            const double a = value.number();
            all.insert(all.end(), {{a, name},
                                   {1 / a, "1/" + name},
                                   {1 - a, "1 - " + name},
                                   {1 / (1 - a), "1/(1 - " + name + ")"}});
        }
    }
    Shape counts{failure.verdict.longest_sum};
    for (const Operand& input : call.inputs) {
        counts.insert(counts.end(), input.shape.rbegin(), input.shape.rend());
        counts.push_back(element_count(input.shape));
        counts.push_back(counts.back() / std::max<Index>(element_count(call.outputs[0].shape), 1));
    }
    for (const Index count : counts) {
        const auto n = static_cast<double>(count);
        for (const Meaning& form :
             std::initializer_list<Meaning>{{(n - 1) / n, "(n-1)/n"},
                                            {n / (n - 1), "n/(n-1)"},
                                            {n, "n"},
                                            {1 / n, "1/n"},
                                            {std::sqrt(n), "sqrt(n)"},
                                            {1 / std::sqrt(n), "1/sqrt(n)"},
                                            {std::sqrt((n - 1) / n), "sqrt((n-1)/n)"},
                                            {std::sqrt(n / (n - 1)), "sqrt(n/(n-1))"}}) {
            if (count > 2) {
                all.push_back({form.value, fmt::format("{} for n = {}", form.text, count)});
            }
        }
    }
    for (int denominator = 1; denominator <= 4; ++denominator) {
        for (int numerator = 1; numerator <= 4; ++numerator) {
            all.push_back({1.0 * numerator / denominator,
                           denominator == 1 ? fmt::format("{}", numerator)
                                            : fmt::format("{}/{}", numerator, denominator)});
        }
    }
    return all;
}

/// " (about ...)" for the nearest meaning that the data allows.
std::string meaning_of(const Factors& fit, const Failure& failure, const Call& call) {
    const double size = std::abs(fit.middle());
    double nearest = (fit.high - fit.low) / 2 + 1e-12 * size;
    std::string text;
    for (const Meaning& meaning : meanings(failure, call)) {
        if (const double distance = std::abs(meaning.value - size); distance < nearest) {
            nearest = distance * (1 - 1e-6) - 1e-15;
            text = meaning.text;
        }
    }
    if (text.empty() || text == "1/2" || text == fmt::format("{:.4g}", size)) {
        return "";
    }
    return fmt::format(", which fits {}{}", fit.middle() < 0 ? "minus " : "", text);
}

bool matches(const Failure& failure, Index i, Index j) {
    return std::abs(failure.got[i] - failure.want[j]) <= failure.budget[j];
}

/// Whether each got is the true value at source(index), where that lies within the tensor.
template <class Map> bool right_after(const Failure& failure, const Map& source) {
    const Shape& shape = failure.slot.shape;
    Index compared = 0;
    for (Index i = 0; i < std::ssize(failure.got); ++i) {
        if (const Index j = source(unravel(i, shape), i); j >= 0 && j < std::ssize(failure.got)) {
            if (!matches(failure, i, j)) {
                return false;
            }
            compared += std::binary_search(failure.failing.begin(), failure.failing.end(), i) &&
                        std::abs(failure.want[j]) > 8 * failure.budget[j];
        }
    }
    return compared >= 2 && 4 * compared >= std::ssize(failure.failing);
}

/// Two large samples of one law sort alike too, but their sums then differ by far more.
bool same_values(const Failure& failure) {
    std::vector<Index> by_got = all_positions(failure);
    std::vector<Index> by_want = by_got;
    std::sort(by_got.begin(), by_got.end(),
              [&](Index a, Index b) { return failure.got[a] < failure.got[b]; });
    std::sort(by_want.begin(), by_want.end(),
              [&](Index a, Index b) { return failure.want[a] < failure.want[b]; });
    double drift = 0;
    double budget_squares = 0;
    double error_squares = 0;
    for (std::size_t i = 0; i < by_got.size(); ++i) {
        const Index j = by_want[i];
        const double gap = failure.got[by_got[i]] - failure.want[j];
        const double neighbour = failure.budget[by_want[i + 1 < by_want.size() ? i + 1 : i]];
        if (!(std::abs(gap) <= 2 * std::max(failure.budget[j], neighbour))) {
            return false;
        }
        drift += gap;
        budget_squares += failure.budget[j] * failure.budget[j];
        error_squares += std::pow(failure.got[j] - failure.want[j], 2);
    }
    return drift * drift <= 4 * budget_squares && error_squares > 400 * budget_squares;
}

} // namespace

Clue all_zeros(const Failure& failure, Experiments& tries) {
    const std::vector<double> got = tries.scene.run[failure.slot].values();
    if (failed_by(failure.verdict, Rule::memory) ||
        (!tries.scene.oracle.is_precise() && failed_by(failure.verdict, Rule::repeat)) ||
        std::any_of(got.begin(), got.end(), [](double value) { return value != 0; })) {
        return std::nullopt;
    }
    if (got.size() < 4) {
        return Finding{"zeros", got.size() == 1 ? "it is zero" : "all zeros"};
    }
    return Finding{"zeros", failure.slot.order == 2
                                ? "all zeros: the second-order term is missing, as when a backward "
                                  "is taken to be constant"
                                : "all zeros, as if it were never computed"};
}

Clue common_factor(const Failure& failure, Experiments& tries) {
    const bool sampled = std::ssize(failure.got) < failure.verdict.elements;
    std::string subject = sampled ? fmt::format("the {} worst elements are", failure.got.size())
                                  : (failure.got.size() == 1 ? "it is" : "every element is");
    std::optional<Factors> fit = fit_factor(failure, all_positions(failure));
    if (!fit) {
        fit = fit_factor(failure, failure.failing);
        subject = fmt::format("the {} failing elements are", failure.failing.size());
        if (!fit || fit->witnesses < 4) {
            return std::nullopt;
        }
    }
    const bool sign = fit->low <= -1 && -1 <= fit->high;
    const std::string meaning = sign ? "" : meaning_of(*fit, failure, tries.scene.call);
    // Any one number is some multiple of another.
    const bool sharp = fit->high - fit->low < 1e-4 * std::abs(fit->middle());
    if (fit->witnesses < 3 && !(sharp && (sign || !meaning.empty() || fit->witnesses == 2))) {
        return std::nullopt;
    }
    if (sign) {
        return Finding{"sign", subject + " right but for the sign"};
    }
    const int digits =
        4 + std::max(0, -1 - static_cast<int>(std::log10(std::abs(fit->middle() - 1))));
    return Finding{"constant_factor", fmt::format("{} {:.{}g} times the true value{}", subject,
                                                  fit->middle(), digits, meaning)};
}

Clue row_by_row(const Failure& failure, Experiments& /*tries*/) {
    const Shape& shape = failure.slot.shape;
    const Shape strides = contiguous_strides(shape);
    for (std::size_t axis = shape.size(); axis-- > 0 && failure.gross();) {
        std::set<Index> starts;
        for (const Index i : failure.failing) {
            starts.insert(i - i / strides[axis] % shape[axis] * strides[axis]);
        }
        bool scaled = shape[axis] >= 4 && starts.size() > 1;
        bool offset = scaled;
        for (auto start = starts.begin(); start != starts.end() && (scaled || offset); ++start) {
            std::vector<Index> row;
            double low = -std::numeric_limits<double>::infinity();
            double high = -low;
            for (Index i = *start; std::ssize(row) < shape[axis]; i += strides[axis]) {
                row.push_back(i);
                const double error = failure.got[i] - failure.want[i];
                low = std::max(low, error - failure.budget[i]);
                high = std::min(high, error + failure.budget[i]);
                offset = offset && std::isfinite(error) && low <= high;
            }
            const auto differs = [&](Index i) {
                return std::abs(failure.want[i] - failure.want[*start]) > 8 * failure.budget[i];
            };
            // Equal elements are off by the same factor and the same constant, whatever the fault.
            if (std::none_of(row.begin(), row.end(), differs)) {
                scaled = offset = false;
            }
            const std::optional<Factors> fit = fit_factor(failure, row);
            scaled = scaled && fit && fit->witnesses >= 3;
        }
        if (scaled != offset) {
            return Finding{
                scaled ? "row_factor" : "row_offset",
                fmt::format(
                    "each of the {} failing rows along axis {} is off by {}", starts.size(), axis,
                    scaled ? "a factor of its own, as with a wrong normaliser"
                           : "a constant of its own, as when a term that the row shares is wrong")};
        }
    }
    return std::nullopt;
}

Clue truncation(const Failure& failure, Experiments& /*tries*/) {
    const DType dtype = failure.slot.dtype;
    double total = 0;
    Index counted = 0;
    for (std::size_t i = 0; i < failure.got.size(); ++i) {
        const double step = ulp(dtype, failure.want[i]);
        const double error = (std::abs(failure.got[i]) - std::abs(failure.want[i])) / step;
        const double noise = failure.budget[i] / step - 0.5;
        if (error > noise || error < -1 - noise) {
            return std::nullopt;
        }
        if (failure.want[i] != 0 && noise < 4) {
            total += error;
            ++counted;
        }
    }
    const double mean = total / static_cast<double>(counted);
    if (counted < 16 || !(mean > -0.7 && mean < -0.3)) {
        return std::nullopt;
    }
    return Finding{
        "truncation",
        fmt::format("truncated where it should be rounded: the errors point toward zero, "
                    "by {:.2f} ulp on average over {} elements",
                    -mean, counted)};
}

Clue rearranged(const Failure& failure, Experiments& /*tries*/) {
    const Shape& shape = failure.slot.shape;
    const auto finite = [](double value) { return std::isfinite(value); };
    if (!failure.gross() || !std::all_of(failure.got.begin(), failure.got.end(), finite) ||
        !std::all_of(failure.want.begin(), failure.want.end(), finite)) {
        return std::nullopt;
    }
    for (std::size_t a = 0; a < shape.size(); ++a) {
        if (right_after(failure, [&](Shape index, Index) {
                index[a] = shape[a] - 1 - index[a];
                return ravel(index, shape);
            })) {
            return Finding{"permuted",
                           fmt::format("the right values, in reverse along axis {}", a)};
        }
        for (std::size_t b = a + 1; b < shape.size(); ++b) {
            Shape swapped = shape;
            std::swap(swapped[a], swapped[b]);
            if (right_after(failure, [&](const Shape&, Index position) {
                    Shape index = unravel(position, swapped);
                    std::swap(index[a], index[b]);
                    return ravel(index, shape);
                })) {
                return Finding{
                    "permuted",
                    fmt::format("the right values, stored with axes {} and {} swapped", a, b)};
            }
        }
        for (const Index by : {-1, 1}) {
            if (right_after(failure, [&](Shape index, Index) {
                    index[a] -= by;
                    return index[a] >= 0 && index[a] < shape[a] ? ravel(index, shape) : -1;
                })) {
                return Finding{"shifted",
                               fmt::format("the right values, one place too {} along axis {}",
                                           by > 0 ? "late" : "early", a)};
            }
        }
    }
    if (failure.failing.size() >= 4 && same_values(failure)) {
        return Finding{"permuted",
                       "the right values in the wrong places: they match once both are sorted"};
    }
    return std::nullopt;
}

} // namespace gradcheck::diagnosis
