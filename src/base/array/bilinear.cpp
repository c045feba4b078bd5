#include "base/array/bilinear.hpp"

#include "base/array/gemm.hpp"
#include "base/array/pattern.hpp"

#include <algorithm>
#include <mutex>

namespace gradcheck {
namespace {

/// From this many multiply-adds on, the products behind a budget run in fp32.
constexpr double large_product = 1 << 20;

/// The lowest and the highest of some numbers and zero. The highest is infinite if any is NaN.
std::pair<double, double> range_of(const Plane& plane, Index size) {
    double low = 0;
    double high = 0;
    std::mutex mutex;
    parallel_ranges(plane ? size : 0, parallel_grain, [&](Index begin, Index end) {
        vectorized([&, x = elements(plane)] {
            double below = 0;
            double above = 0;
#pragma omp simd reduction(max : below, above)
            for (Index i = begin; i < end; ++i) {
                below = larger(pick(x[i] < 0, -x[i], 0), below);
                above = larger(pick(x[i] < infinity, x[i], infinity), above);
            }
            const std::scoped_lock lock(mutex);
            low = std::min(low, -below);
            high = std::max(high, above);
        });
    });
    return {low, high};
}

/// An operand, with the largest magnitude in each of its planes.
struct Factor {
    explicit Factor(const Array& operand)
        : body(operand.body()), largest_worst(range_of(body.worst, body.size).second),
          largest_variance(range_of(body.variance, body.size).second) {
        const auto [low, high] = range_of(body.value, body.size);
        largest_value = std::max(-low, high);
        has_negatives = low < 0;
    }

    Body body;
    double largest_worst;
    double largest_variance;
    double largest_value = 0;
    bool has_negatives = false;
};

/// Element i of an operand of a budget's product is formula(i).
template <class Formula> struct FormulaOperand {
    Index size;
    double largest; ///< A bound on the magnitudes; not finite if any element is not.
    Formula formula;

    /// Divided by `scale`. Magnitudes below 2^-62 are raised to it, so that no product underflows.
    [[nodiscard]] Plane as_floats(double scale) const {
        Plane plane = allocate(size * sizeof(float));
        each(size, [local = formula, to = elements<float>(plane), inverse = 1 / scale](Index i) {
            const double x = local(i) * inverse;
            to[i] = static_cast<float>(
                pick((x != 0) & (std::abs(x) < 0x1p-62), std::copysign(0x1p-62, x), x));
        });
        return plane;
    }
};

template <class Formula> FormulaOperand(Index, double, Formula) -> FormulaOperand<Formula>;

/// F(a, b) to a few digits, as floats times a scale or as doubles.
class Estimate {
  public:
    template <class A, class B> Estimate(const Bilinear& map, const A& a, const B& b) {
        const Index size = element_count(map.shape);
        if (static_cast<double>(size) * static_cast<double>(map.terms) >= large_product) {
            const double scale_a = a.largest;
            const double scale_b = b.largest;
            if (std::isnormal(scale_a) && std::isnormal(scale_b) &&
                std::isnormal(scale_a * scale_b)) {
                scale_ = scale_a * scale_b;
                plane_ = allocate_zeros(size * sizeof(float));
                map.on_floats(elements<float>(a.as_floats(scale_a)),
                              elements<float>(b.as_floats(scale_b)), elements<float>(plane_));
                return;
            }
        }
        plane_ = allocate_zeros(size * sizeof(double));
        map.on_doubles(elements(tabulate(a.size, a.formula)), elements(tabulate(b.size, b.formula)),
                       elements(plane_));
    }

    /// Calls action(i, element i) for each i, in any order.
    template <class Action> void each_element(Index size, Action action) const {
        if (scale_ == 0) {
            each(size, [action, from = elements(plane_)](Index i) { action(i, from[i]); });
        } else {
            each(size, [action, from = elements<float>(plane_), scale = scale_](Index i) {
                action(i, scale * from[i]);
            });
        }
    }

  private:
    Plane plane_;
    double scale_ = 0;
};

/// Adds to e and s what the errors of `own` bring, with `other` as the second factor.
template <class Apply>
void inherit(const Factor& own, const Factor& other, bool first, Apply apply, double copies,
             bool may_share_offset, Body& result) {
    if (own.largest_worst == 0) {
        return; // An input, or one scaled by a power of two.
    }
    const TrackedView own_view(own.body);
    const TrackedView other_view(other.body);
    const Tracked x = *own_view;
    const Tracked y = *other_view;
    // The product of the two errors is counted with the first operand's.
    const double cross = first ? 1 : 0;
    const Index own_size = own.body.size;
    const Index other_size = other.body.size;
    const double largest_deviation = std::sqrt(own.largest_variance);
    const Index size = result.size;
    double* e = elements(result.worst);
    double* s = elements(result.variance);
    const FormulaOperand values{other_size, other.largest_value, [y](Index i) { return y.v[i]; }};
    apply(FormulaOperand{own_size, own.largest_worst, [x](Index i) { return x.e[i]; }},
          FormulaOperand{other_size, other.largest_value + cross * other.largest_worst,
                         [=](Index i) { return std::abs(y.v[i]) + cross * y.e[i]; }})
        .each_element(size, [e](Index i, double term) { e[i] += term; });
    apply(FormulaOperand{own_size, own.largest_variance, [x](Index i) { return x.s[i]; }},
          FormulaOperand{other_size,
                         other.largest_value * other.largest_value + cross * other.largest_variance,
                         [=](Index i) { return y.v[i] * y.v[i] + cross * y.s[i]; }})
        .each_element(size, [s, copies](Index i, double term) { s[i] += term * (1 + copies); });
    // An error that the elements share, as a common factor or a common offset, does not average
    // out.
    const Plane shared = allocate(size * sizeof(double));
    apply(FormulaOperand{own_size, largest_deviation,
                         [x](Index i) { return std::copysign(std::sqrt(x.s[i]), x.v[i]); }},
          values)
        .each_element(size, [to = elements(shared)](Index i, double term) { to[i] = term * term; });
    const auto add_larger = [s, factor = elements(shared)](Index i, double term) {
        s[i] += std::max(factor[i], term * term);
    };
    if (!own.has_negatives || !may_share_offset) {
        each(size, [add_larger](Index i) { add_larger(i, 0); });
    } else {
        apply(
            FormulaOperand{own_size, largest_deviation, [x](Index i) { return std::sqrt(x.s[i]); }},
            values)
            .each_element(size, add_larger);
    }
}

/// For each result, the sum of its terms' signs.
Plane signs_of(const Bilinear& map, const Body& a, const Body& b) {
    const auto signs = [](const Body& x) {
        return FormulaOperand{x.size, 1, [v = elements(x.value)](Index i) {
                                  return pick(v[i] > 0, 1, pick(v[i] < 0, -1, 0));
                              }};
    };
    const Index size = element_count(map.shape);
    Plane totals = allocate(size * sizeof(double));
    Estimate(map, signs(a), signs(b))
        .each_element(size, [to = elements(totals)](Index i, double total) { to[i] = total; });
    return totals;
}

void track(const Bilinear& map, const Factor& a, const Factor& b, Body& result) {
    const ErrorModel& model = *result.model();
    const Index size = result.size;
    const auto n = static_cast<double>(map.terms);
    const auto in_order = [&map](const auto& x, const auto& y) { return Estimate(map, x, y); };
    const auto swapped = [&map](const auto& y, const auto& x) { return Estimate(map, x, y); };
    const Truncation cores =
        model.truncation(std::min(a.body.lineage.origin, b.body.lineage.origin));
    const auto magnitudes = [least = cores.least_factor](const Factor& x) {
        return FormulaOperand{x.body.size, std::max(x.largest_value, least),
                              [least, v = elements(x.body.value)](Index i) {
                                  return pick((v[i] != 0) & (std::abs(v[i]) < least), least,
                                              std::abs(v[i]));
                              }};
    };
    const auto squares = [&](const Factor& x) {
        const auto sizes = magnitudes(x);
        return FormulaOperand{
            sizes.size, sizes.largest * sizes.largest,
            [size_of = sizes.formula](Index i) { return size_of(i) * size_of(i); }};
    };
    result.worst = allocate(size * sizeof(double));
    result.variance = allocate(size * sizeof(double));
    double* e = elements(result.worst);
    double* s = elements(result.variance);
    const double* v = elements(result.value);
    const bool repeated = a.body.lineage.repeats && b.body.lineage.repeats;
    const Pattern pattern =
        model.measures_patterns
            ? pattern_of_products({a.body, map.summed_axes[0]}, {b.body, map.summed_axes[1]},
                                  map.terms, model.accumulator.unit)
            : Pattern{};
    result.lineage.copies = std::max(result.lineage.copies, pattern.copies);
    const auto moments = [=](Index i, double magnitude, double square_sum) {
        return Moments{n, v[i], magnitude, square_sum, pattern.copies, pattern.stray};
    };
    const auto set = [=](Index i, double magnitude, double square_sum) {
        const Errors errors = model.accumulation(moments(i, magnitude, square_sum), repeated);
        e[i] = errors.worst;
        s[i] = errors.variance;
    };
    const Estimate square_sums(map, squares(a), squares(b));
    const auto moderate = [](const Factor& x) {
        return std::abs(std::log2(x.largest_value)) < 100;
    };
    if (!repeated && n >= 8 && n * static_cast<double>(size) >= large_product && moderate(a) &&
        moderate(b)) {
        // The variance decides the budget of a long sum, so A <= sqrt(n Q) will do.
        square_sums.each_element(size, [=](Index i, double q) { set(i, std::sqrt(n * q), q); });
    } else {
        square_sums.each_element(size, [s](Index i, double q) { s[i] = q; });
        Estimate(map, magnitudes(a), magnitudes(b)).each_element(size, [=](Index i, double m) {
            set(i, m, s[i]);
        });
    }
    result.lineage.common_error += model.lean(map.terms);
    if (cores) {
        const Plane shares = signs_of(map, a.body, b.body);
        square_sums.each_element(size, [=, share = elements(shares)](Index i, double q) {
            const Moments t = moments(i, std::sqrt(n * q), q);
            // Signs may balance though the terms of one are larger, and lose more.
            const double surplus = pick(q > 0, 2 * n * std::abs(v[i]) / t.magnitude, 0);
            share[i] = Truncation::like_signs(t, larger(std::abs(share[i]), surplus));
            const Errors lost = cores.errors(t, share[i]);
            e[i] += lost.worst;
            s[i] += lost.variance;
        });
        const double most = range_of(shares, size).second;
        result.lineage.like_signs = std::max(result.lineage.like_signs, most);
        result.lineage.common_error += cores.lean(n, most);
    }
    inherit(a, b, true, in_order, pattern.copies, !map.separate_rows, result);
    inherit(b, a, false, swapped, pattern.copies, true, result);
    each(size, [=, last = model.after_sum()](Index i) {
        const Errors errors = last(v[i], {e[i], s[i]});
        e[i] = errors.worst;
        s[i] = errors.variance;
    });
    mark_for_shadow(result, model.after_sum());
    if (!a.body.slack && !b.body.slack) {
        return;
    }
    const Plane slack = allocate_zeros(size * sizeof(double));
    const auto add_slack = [&](const Body& own, const Body& other, auto apply) {
        if (!own.slack) {
            return;
        }
        const TrackedView view(other);
        const Plane reach =
            tabulate(other.size, [y = *view](Index i) { return std::abs(y.v[i]) + y.radius(i); });
        const auto operand = [](const Plane& plane, Index count) {
            return FormulaOperand{count, range_of(plane, count).second,
                                  [x = elements(plane)](Index i) { return x[i]; }};
        };
        apply(operand(own.slack, own.size), operand(reach, other.size))
            .each_element(size, [to = elements(slack)](Index i, double term) { to[i] += term; });
    };
    add_slack(a.body, b.body, in_order);
    add_slack(b.body, a.body, swapped);
    set_slack(result, model.step,
              [k = elements(slack), stretch = model.stretch(n) + 0x1p-10](Index i) {
                  return k[i] * stretch;
              });
}

std::vector<DoubleDouble> interleaved(const Body& body) {
    std::vector<DoubleDouble> numbers(body.size);
    each(body.size,
         [to = numbers.data(), from = Numbers<DoubleDouble>(body)](Index i) { to[i] = from[i]; });
    return numbers;
}

/// A kernel rounds a factor to 16 bits before tensor cores take it. They cut fp32 themselves.
Body as_cores_read(Body factor, std::size_t side) {
    const std::optional<TensorCoreUnit>& cores = factor.arithmetic->cores;
    if (cores && origin_of(cores->operands.at(side)) == Origin::half) {
        const Plane given = std::exchange(factor.value, allocate(factor.size * sizeof(float)));
        each(factor.size,
             [format = format_of(cores->operands.at(side)), from = elements<float>(given),
              to = elements<float>(factor.value)](Index i) {
                 to[i] = static_cast<float>(round_to_narrow(format, from[i]));
             });
    }
    return factor;
}

} // namespace

Multiplier::Multiplier(const Array& like) {
    if (like && like.body().arithmetic->cores) {
        cores_ = &*like.body().arithmetic->cores;
    }
}

void Multiplier::operator()(const Gemm<float>& gemm) const {
    cores_ != nullptr ? multiply_add(*cores_, gemm) : multiply_add(gemm);
}

Array contract(const Bilinear& map, const Array& a, const Array& b) {
    if (!a || !b) {
        return {};
    }
    if (a.size() == 0 || b.size() == 0 || element_count(map.shape) == 0) {
        return zeros(a, map.shape);
    }
    const Body x = as_cores_read(a.body(), 0);
    const Body y = as_cores_read(b.body(), 1);
    Body result{x.arithmetic, map.shape, element_count(map.shape)};
    if (x.low) {
        std::vector<DoubleDouble> product(result.size);
        map.on_double_doubles(interleaved(x).data(), interleaved(y).data(), product.data());
        result = Body::blank(*x.arithmetic, map.shape);
        each(result.size, [to = Numbers<DoubleDouble>(result), from = product.data()](Index i) {
            to.set(i, from[i]);
        });
    } else if (result.value = allocate_zeros(result.size * result.width());
               x.width() == sizeof(float)) {
        map.on_floats(elements<float>(x.value), elements<float>(y.value),
                      elements<float>(result.value));
    } else {
        map.on_doubles(elements(x.value), elements(y.value), elements(result.value));
    }
    result.lineage = x.lineage.beside(y.lineage).summed(map.terms, result.size);
    if (const ErrorModel* model = result.model()) {
        track(map, Factor(rounded(a, model->operand)), Factor(rounded(b, model->operand)), result);
    }
    return finish(std::move(result));
}

Array matmul(const Array& a, const Array& b, MatmulOptions options) {
    if (!a || !b) {
        return {};
    }
    const Index m = a.size(options.transpose_a ? -1 : -2);
    const Index k = a.size(options.transpose_a ? -2 : -1);
    const Index n = b.size(options.transpose_b ? -2 : -1);
    Shape shape(a.shape().begin(), a.shape().end() - 2);
    const Index batches = element_count(shape);
    shape.insert(shape.end(), {m, n});
    const auto apply = [=, multiply = Multiplier(a)]<class T>(const T* x, const T* y, T* z) {
        constexpr Index tile = 384;
        const Index down = (m + tile - 1) / tile;
        const Index across = (n + tile - 1) / tile;
        const Index grain = 8 * parallel_grain / (std::min(m, tile) * std::min(n, tile) * k);
        parallel_ranges(batches * down * across, grain, [=](Index begin, Index end) {
            for (Index task = begin; task < end; ++task) {
                const Index batch = task / (down * across);
                const Index i = task / across % down * tile;
                const Index j = task % across * tile;
                multiply(Gemm<T>{std::min(tile, m - i), std::min(tile, n - j), k,
                                 Matrix<const T>{x + batch * m * k, options.transpose_a ? m : k,
                                                 options.transpose_a}
                                     .from(i, 0),
                                 Matrix<const T>{y + batch * k * n, options.transpose_b ? k : n,
                                                 options.transpose_b}
                                     .from(0, j),
                                 Matrix<T>{z + batch * m * n, n}.from(i, j)});
            }
        });
    };
    Bilinear product(shape, k, apply);
    product.summed_axes = {options.transpose_a ? -2 : -1, options.transpose_b ? -1 : -2};
    product.separate_rows = options.separate_rows;
    return contract(product, a, b);
}

} // namespace gradcheck
