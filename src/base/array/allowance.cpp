// What a device may do beyond one rounding for each operation.

#include "base/array/body.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

Array add_whole(const Array& product, const Array& addend, Index terms) {
    Array total = saved(product) + saved(addend);
    const ErrorModel* model = total.body().model();
    if (model == nullptr) {
        return total;
    }
    Body result = total.body();
    const Array start = broadcast_to(addend, result.shape);
    const TrackedView view(total.body());
    set_errors(result, {},
               [x = *view, b = elements(start.body().value), model = *model, terms,
                copies = product.body().lineage.copies](Index i) {
                   // Every partial sum holds the whole addend, which adds b (S + b) to their mean
                   // square.
                   const double square = std::abs(b[i] * x.v[i]);
                   return x.errors(i) + model.accumulation({static_cast<double>(terms), 0,
                                                            std::abs(b[i]), square, copies},
                                                           false);
               });
    // Tensor cores may start from the addend. A product in fp8 is scaled before it gets one.
    if (const Truncation cores = model->truncation(Origin::wide)) {
        const Body known = result;
        const TrackedView so_far(known);
        const double share = product.body().lineage.like_signs;
        set_errors(result, {},
                   [x = *so_far, b = elements(start.body().value), cores, share, terms](Index i) {
                       return x.errors(i) + cores.errors({static_cast<double>(terms), 0,
                                                          std::abs(b[i]), b[i] * b[i]},
                                                         share);
                   });
    }
    return finish(std::move(result));
}

} // namespace

Array rounded(const Array& a, Rounding rounding) {
    if (rounding.unit == 0) {
        return a;
    }
    Body result = a.body();
    const TrackedView view(a.body());
    set_errors(result, rounding, [x = *view](Index i) { return x.errors(i); });
    if (result.slack) {
        set_slack(result, rounding, [x = *view](Index i) { return x.k[i]; });
    }
    return finish(std::move(result));
}

Array saved(const Array& a) {
    const ErrorModel* model = a ? a.body().model() : nullptr;
    if (model == nullptr) {
        return a;
    }
    if (has_sites(a, Shadow::Sites::outputs)) {
        return with_overflowed_outputs(a);
    }
    // What is exact is a constant, or else an input that already lies in storage.
    const double* v = elements(a.body().value);
    const bool in_storage = !a.body().worst && (a.size() != 1 || round_to(model->dtype, *v) == *v);
    if (in_storage || model->saved.unit == 0) {
        return a;
    }
    Body result = rounded(a, model->saved).body();
    result.lineage.has_stored_sum = result.lineage.longest_sum > 1;
    return finish(std::move(result));
}

Array stored(const Array& a) {
    return a && a.body().model() != nullptr ? rounded(a, a.body().model()->storage) : a;
}

Array fraction_of(const Array& a, const Array& whole) {
    Body result = a.body();
    if (const ErrorModel* model = result.model()) {
        const TrackedView view(a.body());
        set_errors(result, {},
                   [x = *view, size = elements(whole.body().value),
                    rounding = model->accumulator](Index i) {
                       // A scale, a product and an offset are each rounded.
                       return rounding(size[i], rounding(size[i], rounding(size[i], x.errors(i))));
                   });
    }
    return finish(std::move(result));
}

Array error_free(const Array& a) {
    if (!a) {
        return a;
    }
    Body result = a.body();
    result.worst = result.variance = result.slack = nullptr;
    return finish(std::move(result));
}

Array leaning(const Array& a) {
    if (!a || !a.body().worst) {
        return a;
    }
    Body result = a.body();
    const TrackedView view(a.body());
    set_errors(result, {}, [x = *view](Index i) {
        return Errors{x.e[i], std::max(x.s[i], x.e[i] * x.e[i] / 64)};
    });
    double errors = 0;
    double values = 0;
    for (Index i = 0; i < result.size; ++i) {
        const double share = (*view).e[i] / std::abs((*view).v[i]);
        errors += is_finite(share) ? share : 0;
        values += is_finite(share) ? 1 : 0;
    }
    result.lineage.common_error += errors / std::max(values, 1.0) / 2;
    return finish(std::move(result));
}

Array either(const Array& primary, std::initializer_list<std::function<Array()>> customary) {
    if (!primary || primary.body().model() == nullptr) {
        return primary;
    }
    if (primary.body().arithmetic->shadow) {
        return chosen_in_shadow(primary, customary);
    }
    Body result = primary.body();
    for (const auto& formula : customary) {
        const Array other = broadcast_to(formula(), result.shape);
        if (!other) {
            continue;
        }
        result.lineage.adds_stored_sums |= other.body().lineage.adds_stored_sums;
        result.lineage.common_error =
            std::max(result.lineage.common_error, other.body().lineage.common_error);
        const Body known = result;
        const TrackedView first(known);
        const TrackedView second(other.body());
        set_errors(result, {}, [x = *first, y = *second](Index i) {
            const Errors a = x.errors(i);
            const Errors b = y.errors(i);
            const bool counts =
                is_finite(y.v[i]) & ((b.worst < infinity) | (b.variance < infinity));
            return Errors{pick(counts & (b.worst > a.worst), b.worst, a.worst),
                          pick(counts & (b.variance > a.variance), b.variance, a.variance)};
        });
    }
    return finish(std::move(result));
}

Array narrowed(const Array& a, const std::function<Array()>& tighter) {
    if (!a || !a.body().slack) {
        return a;
    }
    Body result = a.body();
    const Array other = broadcast_to(tighter(), result.shape);
    const TrackedView view(other.body());
    const Body wide = result;
    const double* k = elements(wide.slack);
    const Plane reach = tabulate(result.size, [y = *view, model = *result.model()](Index i) {
        // Shares that are stored no longer add up exactly.
        return (2 * y.e[i] + y.k[i] + 0x1p-51 * std::abs(y.v[i])) * (1 + 4 * model.storage.unit) +
               2 * model.saved.unit * (std::abs(y.v[i]) + y.k[i]);
    });
    const auto is_tighter = [k, reach = elements(reach)](Index i) { return reach[i] < k[i]; };
    const auto either_plane = [&](const Plane& tight, const Plane& loose) {
        return tabulate(result.size, [=, x = elements(tight), y = elements(loose)](Index i) {
            return pick(is_tighter(i), x[i], y[i]);
        });
    };
    result.slack = either_plane(reach, wide.slack);
    result.value = either_plane(other.body().value, wide.value);
    result.low = wide.low ? either_plane(other.body().low, wide.low) : nullptr;
    return finish(std::move(result));
}

Array add_to_product(const Array& product, const Array& addend, Index terms) {
    if (!product || !addend) {
        return product + addend;
    }
    // A block could not tell how many elements share an error of the addend.
    const bool shares_errors = addend.size() < product.size() && addend.body().worst;
    if (product.size() <= parallel_grain || shares_errors ||
        broadcast_shape(product.shape(), addend.shape()) != product.shape()) {
        return add_whole(product, addend, terms);
    }
    Shape aligned = addend.shape();
    aligned.insert(aligned.begin(), product.shape().size() - aligned.size(), 1);
    Body total = by_rows({product, reshape(addend, aligned)},
                         [terms](const Arrays& block) {
                             return Arrays{add_whole(block[0], block[1], terms)};
                         })[0]
                     .body();
    // The blocks made no sums of their own.
    total.lineage.fewest_sums = product.body().lineage.with(addend.body().lineage).fewest_sums;
    return finish(std::move(total));
}

} // namespace gradcheck
