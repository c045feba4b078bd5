// Selection, kinks and maxima.

#include "base/array/body.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

/// `a` where chosen(i), else `b`, in every plane.
template <class Chosen> Body select(const Body& a, const Body& b, Chosen chosen) {
    Body result{a.arithmetic, a.shape, a.size};
    result.lineage = a.lineage.with(b.lineage);
    for (const auto plane : Body::planes) {
        if (!(a.*plane) && !(b.*plane)) {
            continue;
        }
        const Plane first = or_zeros(a.*plane, a.size);
        const Plane second = or_zeros(b.*plane, b.size);
        result.*plane = allocate(result.size * result.width());
        const auto copy = [&]<class T>(T) {
            each(result.size, [chosen, x = elements<T>(first), y = elements<T>(second),
                               to = elements<T>(result.*plane)](Index i) {
                const T if_chosen = x[i];
                const T otherwise = y[i];
                to[i] = chosen(i) ? if_chosen : otherwise;
            });
        };
        result.width() == sizeof(float) ? copy(float{}) : copy(double{});
    }
    return result;
}

/// Calls action(values) with the body's leading values, as floats or doubles.
template <class Action> auto with_values(const Body& body, const Action& action) {
    return body.width() == sizeof(float) ? action(elements<float>(body.value))
                                         : action(elements(body.value));
}

template <class Test> Array mask_of(const Body& a, Test test) {
    Body mask = Body::blank(*a.arithmetic, a.shape);
    mask.lineage.repeats = true;
    with_number(a, [&]<class T>(T) {
        each(a.size, [test, from = Numbers<T>(a), to = Numbers<T>(mask)](Index i) {
            to.set(i, T(test(leading(from[i])) ? 1 : 0));
        });
    });
    return finish(std::move(mask));
}

Body spread(const Array& a, const Array& like, const Shape& shape) {
    return (a ? broadcast_to(a, shape) : zeros(like, shape)).body();
}

Shape common_shape(const Array& x, const Array& a, const Array& b) {
    return broadcast_shape(broadcast_shape(x.shape(), a ? a.shape() : Shape{}),
                           b ? b.shape() : Shape{});
}

/// Widens element i of `result` to the whole range between a's and b's.
void admit_both(Body& result, Index i, const Body& a, const Body& b, Tracked x, Tracked y) {
    double fine_gap = 0; // Double-doubles may differ although their fp64 values do not.
    with_number(result, [&]<class T>(T) {
        const T middle = Numbers<T>(a)[i] * T(0.5) + Numbers<T>(b)[i] * T(0.5);
        const T largest = Numbers<T>(std::abs(x.v[i]) > std::abs(y.v[i]) ? a : b)[i];
        Numbers<T>(result).set(i, result.model()->choice == Choice::largest ? largest : middle);
        fine_gap = std::abs(DoubleDouble(Numbers<T>(a)[i] - Numbers<T>(b)[i]).high);
    });
    // Rounded outward, since the two ends come here as fp64 and must both stay inside.
    const double half = std::abs(x.v[i] - y.v[i]) / 2;
    const double outward = half > 0 ? 0x1p-52 * std::max(std::abs(x.v[i]), std::abs(y.v[i])) : 0;
    const double slack = std::max(half + outward, fine_gap / 2) + std::max(x.k[i], y.k[i]);
    if (slack > 0 && is_finite(slack)) {
        if (!result.slack) {
            result.slack = tabulate(result.size, [](Index) { return 0.0; });
        }
        elements(result.slack)[i] = slack;
    }
    if (result.worst) {
        elements(result.worst)[i] = std::max(x.e[i], y.e[i]);
        elements(result.variance)[i] = std::max(x.s[i], y.s[i]);
    }
}

/// Where the two sides meet, as relu's values do, taking the other is one more rounding error. As
/// slack it would add up at its worst through every later node of a graph. False if they do not.
bool admit_as_error(Body& result, Index i, Tracked x, Tracked y) {
    const double gap = std::abs(x.v[i] - y.v[i]);
    if (!result.worst || x.k[i] + y.k[i] > 0 || !is_finite(gap) ||
        gap > budget(x.errors(i)) + budget(y.errors(i))) {
        return false;
    }
    elements(result.worst)[i] = std::max(x.e[i], y.e[i]) + gap;
    elements(result.variance)[i] = std::max(x.s[i], y.s[i]) + gap * gap / 16;
    return true;
}

/// NaN if any is.
template <class T> T largest_of(const T* row, Index count) {
    T largest = static_cast<T>(-infinity);
    int unordered = 0;
    vectorized([&] {
        T most = largest;
        int any = 0;
#pragma omp simd reduction(max : most) reduction(| : any)
        for (Index i = 0; i < count; ++i) {
            most = row[i] > most ? row[i] : most;
            any |= static_cast<int>(std::isnan(row[i]));
        }
        largest = most;
        unordered = any;
    });
    return unordered != 0 ? std::numeric_limits<T>::quiet_NaN() : largest;
}

} // namespace

Array where(const Array& mask, const Array& a, const Array& b) {
    if (!a && !b) {
        return {};
    }
    const Shape shape = common_shape(mask, a, b);
    const Array& like = a ? a : b;
    return finish(with_values(broadcast_to(mask, shape).body(), [&](const auto* keep) {
        return select(spread(a, like, shape), spread(b, like, shape),
                      [keep](Index i) { return keep[i] != 0; });
    }));
}

Array is_below(const Array& a, double limit) {
    return mask_of(a.body(), [limit](double x) { return x < limit; });
}

Array is_equal(const Array& a, double value) {
    return mask_of(a.body(), [value](double x) { return x == value; });
}

bool holds_to_convention(const Array& a) {
    return a.body().model() != nullptr && a.body().model()->kinks == Kinks::as_reference;
}

Array branch(const Array& x, double kink, const Array& below, const Array& above) {
    if (!below && !above) {
        return {};
    }
    const Shape shape = common_shape(x, below, above);
    const Body at = broadcast_to(x, shape).body();
    const Body a = spread(below, x, shape);
    const Body b = spread(above, x, shape);
    // A NaN takes the side that keeps it a NaN.
    Body result = with_values(at, [&](const auto* v) {
        using T = std::remove_cvref_t<decltype(*v)>;
        return select(a, b, [v, kink, first = elements<T>(a.value)](Index i) {
            return (v[i] <= kink) | (std::isnan(v[i]) & std::isnan(first[i]));
        });
    });
    const ErrorModel* model = result.model();
    if (model == nullptr) {
        return finish(std::move(result));
    }
    const TrackedView position(at);
    const TrackedView first(a);
    const TrackedView second(b);
    // A device may round the kink's own position to the dtype.
    const double blur = std::abs(round_to(model->dtype, kink) - kink);
    const Plane clearance = tabulate(result.size, [=, t = *position](Index i) {
        return std::abs(t.v[i] - kink) - (t.radius(i) + (is_finite(blur) ? blur : 0));
    });
    // If a single rounding is all the error of a value that is exactly the kink, it loses nothing.
    const auto is_exactly_on = [&, t = *position](Index i) {
        return t.v[i] == kink && (!at.low || elements(at.low)[i] == 0) && blur == 0 &&
               t.k[i] == 0 && t.e[i] <= model->step(kink, {}).worst;
    };
    for (Index i = 0; i < result.size; ++i) {
        if (elements(clearance)[i] > 0 ||
            (model->kinks == Kinks::as_reference && is_exactly_on(i))) {
            continue;
        }
        if (!at.lineage.staged || !admit_as_error(result, i, *first, *second)) {
            admit_both(result, i, a, b, *first, *second);
        }
    }
    return finish(std::move(result));
}

Array max(const Array& a, Index axis) {
    constexpr Index long_row = 32;
    const Body& from = a.body();
    const Around around(from.shape, axis);
    Shape shape = from.shape;
    shape[around.axis] = 1;
    Body result = Body::blank(*from.arithmetic, shape);
    result.lineage = from.lineage;
    const auto first_of = [around](Index group) {
        return group / around.inner * around.count * around.inner + group % around.inner;
    };
    with_number(from, [&]<class T>(T) {
        const Numbers<T> x(from);
        parallel_ranges(
            result.size, parallel_grain / (around.count + 1), [&](Index begin, Index end) {
                for (Index group = begin; group < end; ++group) {
                    if constexpr (std::is_floating_point_v<T>) {
                        if (around.inner == 1 && around.count >= long_row) {
                            const T* row = elements<T>(from.value) + first_of(group);
                            Numbers<T>(result).set(group, largest_of(row, around.count));
                            continue;
                        }
                    }
                    T largest = static_cast<T>(-infinity);
                    for (Index j = 0, i = first_of(group); j < around.count;
                         ++j, i += around.inner) {
                        if (!(leading(x[i]) <= leading(largest)) && !std::isnan(leading(largest))) {
                            largest = x[i];
                        }
                    }
                    Numbers<T>(result).set(group, largest);
                }
            });
    });
    if (!from.worst && !from.slack) {
        return finish(std::move(result));
    }
    // The largest error among the elements that a rounding could make the maximum.
    const TrackedView view(from);
    const auto largest = [&, x = *view](Index group, const double* error) {
        double found = 0;
        for (Index j = 0, i = first_of(group); j < around.count; ++j, i += around.inner) {
            if (error[i] > found && x.v[i] + x.radius(i) >= elements(result.value)[group]) {
                found = error[i];
            }
        }
        return found;
    };
    set_errors(result, {},
               [&](Index i) { return Errors{largest(i, (*view).e), largest(i, (*view).s)}; });
    if (from.slack) {
        set_slack(result, {}, [&](Index i) { return largest(i, (*view).k); });
    }
    return finish(std::move(result));
}

} // namespace gradcheck
