#include "base/array/blocks.hpp"
#include "base/array/deferred.hpp"
#include "base/array/summations.hpp"

#include <algorithm>
#include <numeric>

namespace gradcheck {
namespace {

template <class Summation, class Term>
Plane totals(const Summation& summation, Index size, Term term) {
    Plane found = allocate(size * sizeof(double));
    summation.template run<double>(
        term, [to = elements(found)](Index o, double total) { to[o] = total; });
    return found;
}

/// For each result, the totals of its terms' errors. A null plane is all zeros.
struct Inherited {
    Plane worst;
    Plane variance;
    Plane shared; ///< An error that the terms share, as from a common factor, does not average out.
    Plane slack;

    template <class Summation>
    static Inherited of(const Summation& summation, const Body& terms, Index size) {
        const auto total = [&](const Plane& plane) {
            const auto term = [from = elements(plane)](Index i, Index) { return from[i]; };
            return plane ? totals(summation, size, term) : nullptr;
        };
        const auto deviation = [t = elements(terms.value), s = elements(terms.variance)](
                                   Index i, Index) { return std::copysign(std::sqrt(s[i]), t[i]); };
        return {total(terms.worst), total(terms.variance),
                terms.worst ? totals(summation, size, deviation) : nullptr, total(terms.slack)};
    }

    void add(const Inherited& other, Index size) {
        for (const auto plane :
             {&Inherited::worst, &Inherited::variance, &Inherited::shared, &Inherited::slack}) {
            if (this->*plane && other.*plane) {
                each(size, [to = elements(this->*plane), from = elements(other.*plane)](Index o) {
                    to[o] += from[o];
                });
            } else if (other.*plane) {
                this->*plane = other.*plane;
            }
        }
    }
};

template <class Summation>
void track(const Summation& summation, const Body& terms, const Inherited& inherited,
           Body& result) {
    const ErrorModel& model = *result.model();
    const auto total_of = [&](auto term) { return totals(summation, result.size, term); };
    const double* t = elements(terms.value);
    const Plane magnitude = total_of([t](Index i, Index) { return std::abs(t[i]); });
    const Plane squares = total_of([t](Index i, Index) { return t[i] * t[i]; });
    // Terms below the accumulator's last bit are lost whole, all with the same sign. A quarter of
    // their sum is taken as a deviation, so that 8 of them cover it twice.
    const Plane absorbed =
        total_of([t, a = elements(magnitude), u = model.accumulator.unit](Index i, Index o) {
            const double term = t[i];
            return std::abs(term) < 2 * u * a[o] ? term : 0;
        });
    // A function of 16-bit data has few distinct values. If two of n terms are equal with chance p,
    // each has n p copies, and n p neighbours are equal.
    const bool is_long = summation.longest() > longest_plain_sum;
    std::vector<Pattern> patterns(is_long && model.measures_patterns ? result.size : 0);
    if (!patterns.empty()) {
        summation.measure(t, model.accumulator.unit, patterns.data());
    }
    const Plane copies =
        !is_long || model.measures_patterns || terms.lineage.repeats
            ? or_zeros(nullptr, result.size)
            : total_of([t, step = summation.around.inner](Index i, Index) {
                  return i >= step ? pick((t[i] == t[i - step]) & (t[i] != 0), 1, 0) : 0;
              });
    const Plane shared = or_zeros(inherited.shared, result.size);
    const Plane worst = or_zeros(inherited.worst, result.size);
    const Plane variance = or_zeros(inherited.variance, result.size);
    const Rounding last = model.after_sum();
    set_errors(result, last, [&](Index o) {
        const auto at = [o](const Plane& plane) { return elements(plane)[o]; };
        const double n = summation.count(o);
        const Pattern pattern = patterns.empty() ? Pattern{} : patterns[o];
        const Errors of_terms{
            at(worst) * model.stretch(n),
            std::max(at(variance) * (1 + pattern.copies), at(variance) + at(shared) * at(shared))};
        const Errors own = Errors{0, at(absorbed) * at(absorbed) / 16} +
                           model.accumulation({n, at(result.value), at(magnitude), at(squares),
                                               at(copies) + pattern.copies, pattern.stray},
                                              terms.lineage.repeats);
        return of_terms + Errors{pick(n > 1, own.worst, 0), pick(n > 1, own.variance, 0)};
    });
    result.lineage.common_error += model.lean(summation.longest());
    if (const Plane& slack = inherited.slack) {
        set_slack(result, last,
                  [&](Index o) { return elements(slack)[o] * model.stretch(summation.count(o)); });
    }
}

template <class Summation>
Array accumulate(const Summation& summation, const Body& terms, Shape shape,
                 const std::optional<Inherited>& inherited = {}) {
    Body result = Body::blank(*terms.arithmetic, std::move(shape));
    // The running totals of one line share their errors, and count as one sum.
    const Index sharing =
        std::is_same_v<Summation, RunningSum> ? std::max<Index>(summation.longest(), 1) : 1;
    result.lineage = terms.lineage.summed(summation.longest(), result.size / sharing);
    with_number(result, [&]<class T>(T) {
        // Floats are added in fp64, so that a long sum neither drifts nor overflows on the way.
        using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
        summation.template run<Total>(
            [from = Numbers<T>(terms)](Index i, Index) { return Total(from[i]); },
            [to = Numbers<T>(result)](Index o, Total total) { to.set(o, static_cast<T>(total)); });
    });
    if (result.model() != nullptr) {
        track(summation, terms,
              inherited ? *inherited : Inherited::of(summation, terms, result.size), result);
    }
    return finish(std::move(result));
}

/// Calls visit(summary, first element, body) on the parts of an array that has yet to be computed,
/// in rows of `width`. Each group of parts has a summary, whatever the number of threads.
template <class Summary, class Visit>
std::vector<Summary> over_deferred_rows(const Array& a, Index width, const Visit& visit) {
    constexpr Index most_groups = 64;
    const Index part = part_size(std::lcm(width, deferred_row(a)));
    const Index group = (a.size() / part / most_groups + 1) * part;
    std::vector<Summary> groups((a.size() + group - 1) / group);
    parallel_ranges(a.size(), group, [&](Index begin, Index end) {
        for (Index first = begin; first < end; first += part) {
            const Index rows = std::min(part, end - first) / width;
            const Array some = reshape(part_of(a, first, rows * width), {rows, width});
            visit(groups[begin / group], first, some.body());
        }
    });
    return groups;
}

Array sum_of_plain_rows(const Array& a, const Around& around, const Shape& shape) {
    const Index width = around.inner;
    const auto groups = over_deferred_rows<std::vector<double>>(
        a, width, [&](std::vector<double>& sums, Index, const Body& body) {
            sums.resize(width);
            AxisSum{{body.shape, 0}}.run<double>(
                [from = elements<float>(body.value)](Index i, Index) { return from[i]; },
                [to = sums.data()](Index o, double total) { to[o] += total; });
        });
    Body result = Body::blank(Body::unread(a)->arithmetic(), shape);
    for (Index o = 0; o < width; ++o) {
        const auto add = [o](double total, const std::vector<double>& sums) {
            return total + sums[o];
        };
        elements<float>(result.value)[o] =
            static_cast<float>(std::accumulate(groups.begin(), groups.end(), 0.0, add));
    }
    result.lineage = result.lineage.summed(around.count, width);
    return finish(std::move(result));
}

/// Only the values are held whole, since they are read twice.
Array sum_of_tracked_rows(const Array& a, const Around& around, const Shape& shape) {
    using Summary = std::pair<Inherited, Lineage>;
    const Index width = around.inner;
    Body terms = Body::blank(Body::unread(a)->arithmetic(), a.shape());
    const auto visit = [&](Summary& summary, Index first, const Body& body) {
        for (const auto plane : {&Body::value, &Body::low}) {
            if (terms.*plane) {
                std::copy_n(elements(body.*plane), body.size, elements(terms.*plane) + first);
            }
        }
        summary.first.add(Inherited::of(AxisSum{{body.shape, 0}}, body, width), width);
        summary.second = stacked(summary.second, body.lineage);
    };
    Inherited all;
    for (const auto& [inherited, lineage] : over_deferred_rows<Summary>(a, width, visit)) {
        all.add(inherited, width);
        terms.lineage = stacked(terms.lineage, lineage);
    }
    return accumulate(AxisSum{around}, terms, shape, all);
}

Array sum_around(const Array& a, const Around& around, const Shape& shape) {
    if (deferred_row(a) > 0 && around.outer == 1) {
        const Arithmetic& arithmetic = Body::unread(a)->arithmetic();
        if (arithmetic.model) {
            return sum_of_tracked_rows(a, around, shape);
        }
        if (arithmetic.number == Arithmetic::Number::fp32) {
            return sum_of_plain_rows(a, around, shape);
        }
    }
    return accumulate(AxisSum{around}, a.body(), shape);
}

} // namespace

Array sum(const Array& a, const Shape& axes) {
    if (!a) {
        return a;
    }
    Shape shape = a.shape();
    for (const Index axis : axes) {
        shape[Around(shape, axis).axis] = 1;
    }
    Shape kept;
    Shape reduced;
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
        (shape[axis] == a.shape()[axis] ? kept : reduced).push_back(axis);
    }
    if (reduced.empty()) {
        return a;
    }
    const Index count = std::ssize(reduced);
    if (reduced.back() - reduced.front() + 1 == count) {
        return sum_around(a, {a.shape(), reduced.front(), count}, shape);
    }
    kept.insert(kept.end(), reduced.begin(), reduced.end());
    const Array gathered = permute(a, kept);
    return accumulate(AxisSum{{gathered.shape(), -count, count}}, gathered.body(), shape);
}

Array mean(const Array& a, const Shape& axes) {
    if (!a) {
        return a;
    }
    Index count = 1;
    for (const Index axis : axes) {
        count *= a.size(axis);
    }
    return count == 1 ? a : sum(a, axes) / static_cast<double>(count);
}

Array dot(const Array& a, const Array& b, const Shape& axes) {
    Array total = sum(a * b, axes);
    if (!total || total.body().model() == nullptr) {
        return total;
    }
    for (const auto& [inexact, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
        if (!inexact->body().worst) {
            continue;
        }
        const Body& factor = inexact->body();
        Body deviation{&Arithmetic::plain(DType::fp64), factor.shape, factor.size};
        deviation.value = tabulate(
            factor.size, [s = elements(factor.variance)](Index i) { return std::sqrt(s[i]); });
        const Body weights{deviation.arithmetic, other->shape(), other->size(),
                           other->body().value};
        const Array offset = sum(finish(deviation) * finish(weights), axes);
        Body result = total.body();
        const TrackedView view(total.body());
        set_errors(result, {}, [x = *view, d = elements(offset.body().value)](Index i) {
            return x.errors(i) + Errors{0, d[i] * d[i]};
        });
        total = finish(std::move(result));
    }
    return total;
}

Array sum_to(const Array& a, const Shape& shape) {
    if (!a) {
        return a;
    }
    const Index added = std::ssize(a.shape()) - std::ssize(shape);
    Shape axes;
    for (Index axis = 0; axis < std::ssize(a.shape()); ++axis) {
        if (axis < added || shape[axis - added] == 1) {
            axes.push_back(axis);
        }
    }
    return reshape(sum(a, axes), shape);
}

Array scatter_sum(const Array& a, Index axis, std::span<const Index> targets, Index count) {
    if (!a) {
        return a;
    }
    ScatterSum summation{{a.shape(), axis}, targets, std::vector<double>(count)};
    for (const Index target : targets) {
        if (target >= 0) {
            ++summation.hits[target];
        }
    }
    Shape shape = a.shape();
    shape[summation.around.axis] = count;
    return accumulate(summation, a.body(), shape);
}

Array cumsum(const Array& a, Index axis) {
    return a ? accumulate(RunningSum{{a.shape(), axis}}, a.body(), a.shape()) : a;
}

} // namespace gradcheck
