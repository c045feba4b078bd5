#include "base/array/body.hpp"

#include <Eigen/Core>

#include <functional>
#include <numeric>

namespace gradcheck {
namespace {

/// The two operands at their common shape, and the result's values.
struct Binary {
    template <class Operation>
    Binary(const Array& left, const Array& right, Operation operation)
        : result(
              Body::blank(*left.body().arithmetic, broadcast_shape(left.shape(), right.shape()))),
          a(broadcast_to(left, result.shape).body()), b(broadcast_to(right, result.shape).body()) {
        result.lineage = a.lineage.with(b.lineage);
        with_number(result, [&]<class T>(T) {
            if constexpr (std::is_same_v<T, DoubleDouble>) {
                each(result.size,
                     [=, x = Numbers<T>(a), y = Numbers<T>(b), to = Numbers<T>(result)](Index i) {
                         to.set(i, operation(x[i], y[i]));
                     });
            } else {
                parallel_ranges(result.size, parallel_grain, [&](Index begin, Index end) {
                    const auto part = [=](const Body& body) {
                        return Eigen::Map<Eigen::ArrayX<T>>(elements<T>(body.value) + begin,
                                                            end - begin);
                    };
                    part(result) = operation(part(a), part(b));
                });
            }
        });
    }

    /// `errors` and `slack` take (a, b, v, i) and give the result's before its own rounding.
    template <class ErrorRule, class SlackRule>
    Array track(Rounding rounding, ErrorRule errors, SlackRule slack) {
        const TrackedView left(a);
        const TrackedView right(b);
        const double* v = elements(result.value);
        set_errors(result, rounding,
                   [=, x = *left, y = *right](Index i) { return errors(x, y, v[i], i); });
        if (a.slack || b.slack) {
            set_slack(result, rounding,
                      [=, x = *left, y = *right](Index i) { return slack(x, y, v[i], i); });
        }
        return finish(std::move(result));
    }

    Body result;
    Body a;
    Body b;
};

/// Whether each of the operand's errors reaches many of `size` elements.
bool is_shared(const Body& operand, Index size) {
    constexpr Index many = 8;
    return operand.worst && operand.size > 0 && operand.size * many <= size;
}

/// Three deviations of `operand`, over the size of a sample of `values`.
double relative_error(const Body& operand, const Body& values) {
    const double* s = elements(operand.variance);
    const double variance = std::accumulate(s, s + operand.size, 0.0);
    const Index samples = std::min(values.size, std::max<Index>(operand.size, 64));
    double squares = 0;
    for (Index i = 0; i < samples; ++i) {
        const double v = elements(values.value)[i * values.size / samples];
        squares += is_finite(v) ? v * v : 0;
    }
    const double share = static_cast<double>(samples) / static_cast<double>(operand.size);
    return squares > 0 ? 3 * std::sqrt(share * variance / squares) : 0;
}

/// The relative error that `factor` gives alike to many of `size` elements.
double common_error(const Body& factor, Index size) {
    return is_shared(factor, size) ? relative_error(factor, factor) : factor.lineage.common_error;
}

template <class Operation>
Array sum_or_difference(const Array& a, const Array& b, Operation operation) {
    Binary binary(a, b, operation);
    const ErrorModel* model = binary.result.model();
    if (model == nullptr) {
        return finish(std::move(binary.result));
    }
    for (const Array* term : {&a, &b}) {
        if (is_shared(term->body(), binary.result.size)) {
            binary.result.lineage.common_error += relative_error(term->body(), binary.result);
        }
    }
    return binary.track(
        model->step,
        [](Tracked x, Tracked y, double, Index i) { return x.errors(i) + y.errors(i); },
        [](Tracked x, Tracked y, double, Index i) { return x.k[i] + y.k[i]; });
}

Array product(const Array& a, const Array& b, bool rounds) {
    if (!a || !b) {
        return {};
    }
    Binary binary(a, b, std::multiplies());
    const ErrorModel* model = binary.result.model();
    if (model == nullptr) {
        return finish(std::move(binary.result));
    }
    binary.result.lineage.common_error =
        common_error(a.body(), binary.result.size) + common_error(b.body(), binary.result.size);
    return binary.track(
        rounds ? model->step : Rounding{},
        [](Tracked x, Tracked y, double, Index i) {
            // Bracketed so that a square does not underflow where the whole product would not.
            return Errors{std::abs(x.v[i]) * y.e[i] + (std::abs(y.v[i]) + y.e[i]) * x.e[i],
                          x.v[i] * (x.v[i] * y.s[i]) + y.v[i] * (y.v[i] * x.s[i]) +
                              x.s[i] * y.s[i]};
        },
        [](Tracked x, Tracked y, double, Index i) {
            return pick(y.k[i] > 0, (std::abs(x.v[i]) + x.radius(i)) * y.k[i], 0) +
                   pick(x.k[i] > 0, (std::abs(y.v[i]) + budget(y.errors(i))) * x.k[i], 0);
        });
}

/// A change of sign, which leaves the errors as they are.
template <class Flips> Array with_sign_flipped(const Array& a, Flips flips) {
    if (!a) {
        return a;
    }
    Body result = a.body();
    const Body values = Body::blank(*result.arithmetic, result.shape);
    with_number(result, [&]<class T>(T) {
        each(result.size, [=, from = Numbers<T>(result), to = Numbers<T>(values)](Index i) {
            to.set(i, flips(leading(from[i])) ? -from[i] : from[i]);
        });
    });
    result.value = values.value;
    result.low = values.low;
    return finish(std::move(result));
}

} // namespace

Array operator+(const Array& a, const Array& b) {
    return !a ? b : !b ? a : sum_or_difference(a, b, std::plus());
}

Array operator-(const Array& a, const Array& b) {
    return !a ? -b : !b ? a : sum_or_difference(a, b, std::minus());
}

Array operator*(const Array& a, const Array& b) { return product(a, b, true); }

Array scaled(const Array& a, const Array& factor) { return product(a, factor, false); }

Array operator/(const Array& a, const Array& b) {
    if (!a) {
        return a;
    }
    Binary binary(a, b, std::divides());
    const ErrorModel* model = binary.result.model();
    if (model == nullptr) {
        return finish(std::move(binary.result));
    }
    binary.result.lineage.common_error =
        common_error(a.body(), binary.result.size) + common_error(b.body(), binary.result.size);
    if (const auto& shadow = binary.result.arithmetic->shadow;
        shadow && shadow->rounds_reciprocals && binary.result.shape.empty()) {
        divide_in_shadow(binary.result, binary.a, binary.b);
    }
    const auto over = [](double numerator, double denominator) {
        return pick(denominator > 0, numerator / denominator, infinity);
    };
    // One more rounding, for a device that multiplies by the reciprocal.
    return binary.track(
        model->step,
        [over, reciprocal = Rounding{model->step.unit, 0}](Tracked x, Tracked y, double v,
                                                           Index i) {
            const double divisor = std::abs(y.v[i]);
            const double inverse = over(1, divisor - std::sqrt(y.s[i]));
            return reciprocal(v, {over(x.e[i] + std::abs(v) * y.e[i], divisor - y.e[i]),
                                  (x.s[i] + v * (v * y.s[i])) * inverse * inverse});
        },
        [over](Tracked x, Tracked y, double v, Index i) {
            return pick(
                x.k[i] + y.k[i] > 0,
                over(x.k[i] + pick(y.k[i] > 0, std::abs(v) * y.k[i], 0), std::abs(y.v[i]) - y.k[i]),
                0);
        });
}

Array square(const Array& a) {
    if (!a || a.body().model() == nullptr) {
        return a * a;
    }
    return Binary(a, a, std::multiplies())
        .track(
            a.body().model()->step,
            [](Tracked x, Tracked, double, Index i) {
                return Errors{(2 * std::abs(x.v[i]) + x.e[i]) * x.e[i],
                              4 * x.v[i] * (x.v[i] * x.s[i]) + 3 * x.s[i] * x.s[i]};
            },
            [](Tracked x, Tracked, double, Index i) {
                return (2 * (std::abs(x.v[i]) + x.e[i]) + x.k[i]) * x.k[i];
            });
}

Array operator-(const Array& a) {
    return with_sign_flipped(a, [](double) { return true; });
}

Array abs(const Array& a) {
    return with_sign_flipped(a, [](double x) { return x < 0; });
}

} // namespace gradcheck
