// Library functions, and how each passes on an error in its argument.

#include "base/array/body.hpp"
#include "base/scalar/vector_erfc.hpp"
#include "base/scalar/vector_exp.hpp"

#include <numbers>

namespace gradcheck {
namespace {

/// Within `reach` of x, |f(x + d) - f(x)| <= slope |d| + bend d^2. The library's own error is
/// `scale` times its relative accuracy, or under fast math up to `fast`.
struct Local {
    double slope;
    double bend;
    double reach;
    double scale;
    double fast = 0;
};

/// The larger change of f over x - radius to x + radius, the argument staying above `floor`.
template <class Function>
double secant(const Function& f, double x, double y, double radius, double floor) {
    const double up = std::abs(f(x + radius) - y);
    const double down = std::abs(f(std::max(x - radius, floor)) - y);
    return std::isnan(up + down) ? infinity : std::max(up, down);
}

/// Marks the functions that are common enough, in softmax and gelu, to be worth vector code.
struct InVectors {};

struct Exp : InVectors {
    template <std::floating_point T> T operator()(T x) const { return vector_exp(x); }
    DoubleDouble operator()(DoubleDouble x) const { return exp(x); }
};

struct Erfc : InVectors {
    template <std::floating_point T> T operator()(T x) const {
        return static_cast<T>(vector_erfc(x));
    }
    DoubleDouble operator()(DoubleDouble x) const { return erfc(x); }
};

/// `local(x, y)` describes f near x. `floor` bounds every argument that a device can form.
template <class Function, class Describe>
Array apply(const Array& a, Function f, Describe local, double floor = -infinity) {
    const Body& argument = a.body();
    Body result = Body::blank(*argument.arithmetic, argument.shape);
    result.lineage = argument.lineage;
    with_number(result, [&]<class T>(T) {
        const auto evaluate = [f, from = Numbers<T>(argument), to = Numbers<T>(result)](Index i) {
            to.set(i, f(from[i]));
        };
        if constexpr (std::is_base_of_v<InVectors, Function> && std::is_floating_point_v<T>) {
            each(result.size, evaluate);
        } else {
            parallel_ranges(result.size, parallel_grain / 8, [&](Index begin, Index end) {
                for (Index i = begin; i < end; ++i) {
                    evaluate(i);
                }
            });
        }
    });
    const ErrorModel* model = result.model();
    if (model == nullptr) {
        return finish(std::move(result));
    }
    const TrackedView view(argument);
    const Tracked x = *view;
    const double* y = elements(result.value);
    const auto with_library = [library = model->library, fast = model->fast_math](
                                  const Local& near, double worst, double deviation) {
        const double exact = pick(near.scale > 0, library * near.scale, 0);
        const double own = pick(fast & (near.fast > exact), near.fast, exact);
        return Errors{worst + own, deviation * deviation + own * own * (1.0 / 3)};
    };
    const auto change = [](const Local& near, double d) {
        return pick(d > 0, (near.slope + near.bend * d) * d, 0);
    };
    const auto wide_change = [&](Index i, double d) {
        const Local near = local(x.v[i], y[i]);
        return d < near.reach || d == 0 ? change(near, d) : secant(f, x.v[i], y[i], d, floor);
    };
    set_errors(result, model->step, [=](Index i) {
        const Local near = local(x.v[i], y[i]);
        const double worst = x.e[i];
        const double deviation = std::sqrt(x.s[i]);
        return with_library(
            near, pick((worst < near.reach) | (worst == 0), change(near, worst), infinity),
            change(near, pick(deviation < worst, deviation, worst)));
    });
    // The few errors that are too large for the local bound.
    for (Index i = 0; argument.worst && i < result.size; ++i) {
        if (elements(result.worst)[i] == infinity) {
            const Errors errors = model->step(
                y[i], with_library(local(x.v[i], y[i]), wide_change(i, x.e[i]),
                                   wide_change(i, std::min(std::sqrt(x.s[i]), x.e[i]))));
            elements(result.worst)[i] = errors.worst;
            elements(result.variance)[i] = errors.variance;
        }
    }
    if (argument.slack) {
        set_slack(result, model->step,
                  [&](Index i) { return x.k[i] > 0 ? wide_change(i, x.radius(i)) : 0; });
    }
    return finish(std::move(result));
}

using std::cos, std::erf, std::expm1, std::log, std::log1p, std::pow, std::sin, std::sqrt,
    std::tanh;

/// Forming exp as exp2(x log2 e) adds 2|x| roundoffs to the library's 8.
Local near_exponential(double x, double power, double y) {
    return {power, power, 1, std::abs(y) + pick(power > 0, power * std::abs(x) / 4, 0)};
}

/// The fast sine rounds x / 2 pi, so beyond pi its error grows with x.
Local near_wave(double x, double y) {
    return {std::sqrt(1 - y * y + 0x1p-50), 0.5, infinity, std::abs(y),
            fast_absolute_error * larger(std::abs(x) * std::numbers::inv_pi, 1)};
}

/// The error of erf is absolute: libraries form it as 1 - erfc, and callers erfc as 1 - erf.
Local near_erf(double x, double /*y*/) {
    // exp(-x^2) <= 1 / (1 + x^2/16)^16.
    double power = 1 + pick(x * x < 1e6, x * x, 1e6) / 16;
    for (int squaring = 0; squaring < 4; ++squaring) {
        power *= power;
    }
    const double slope = 2 * std::numbers::inv_sqrtpi / power;
    const double rate = 2 * std::abs(x) + 2;
    return {slope, slope * rate, 1 / rate, 1};
}

} // namespace

Array exp(const Array& a) {
    return apply(a, Exp{}, [](double x, double y) { return near_exponential(x, y, y); });
}

Array expm1(const Array& a) {
    return apply(
        a, [](auto x) { return expm1(x); },
        [](double x, double y) { return near_exponential(x, y + 1, y); });
}

Array log(const Array& a) {
    return apply(
        a, [](auto x) { return log(x); },
        [](double x, double y) {
            return Local{1 / x, 1 / x / x, x / 4, std::abs(y), fast_absolute_error};
        });
}

Array log1p(const Array& a) {
    return apply(
        a, [](auto x) { return log1p(x); },
        [](double x, double y) {
            return Local{1 / (1 + x), 1 / (1 + x) / (1 + x), (1 + x) / 4, std::abs(y)};
        });
}

Array sqrt(const Array& a) {
    return apply(
        a, [](auto x) { return sqrt(x); },
        [](double x, double y) { return Local{0.5 / y, 0.25 / y / x, x / 4, y}; }, 0);
}

Array rsqrt(const Array& a, double floor) {
    return apply(
        a, [](auto x) { return 1 / sqrt(x); },
        [](double x, double y) { return Local{0.5 * y / x, y / x / x, x / 4, y}; }, floor);
}

Array sin(const Array& a) {
    return apply(
        a, [](auto x) { return sin(x); }, [](double x, double y) { return near_wave(x, y); });
}

Array cos(const Array& a) {
    return apply(
        a, [](auto x) { return cos(x); }, [](double x, double y) { return near_wave(x, y); });
}

Array tanh(const Array& a) {
    return apply(
        a, [](auto x) { return tanh(x); },
        [](double, double y) {
            return Local{1 - y * y, 2 * (1 - y * y), 0.5, std::abs(y),
                         fast_tanh_error * std::abs(y)};
        });
}

Array erf(const Array& a) {
    return apply(
        a, [](auto x) { return erf(x); }, [](double x, double y) { return near_erf(x, y); });
}

Array erfc(const Array& a) {
    return apply(a, Erfc(), [](double x, double y) { return near_erf(x, y); });
}

Array pow(const Array& base, const Array& exponent) {
    const Shape shape = broadcast_shape(base.shape(), exponent.shape());
    const Body a = broadcast_to(base, shape).body();
    const Body b = broadcast_to(exponent, shape).body();
    Body result = Body::blank(*a.arithmetic, shape);
    result.lineage = a.lineage.with(b.lineage);
    with_number(result, [&]<class T>(T) {
        parallel_ranges(result.size, parallel_grain / 8, [&](Index begin, Index end) {
            for (Index i = begin; i < end; ++i) {
                Numbers<T>(result).set(i, pow(Numbers<T>(a)[i], Numbers<T>(b)[i]));
            }
        });
    });
    const ErrorModel* model = result.model();
    if (model == nullptr) {
        return finish(std::move(result));
    }
    const TrackedView left(a);
    const TrackedView right(b);
    // |y| = exp(b log|a|), so errors in a and b are errors in that exponent.
    const auto change = [x = *left, p = *right, y = elements(result.value)](Index i, double da,
                                                                            double db) {
        const double magnitude = std::abs(x.v[i]);
        if (da >= magnitude) {
            return da == 0 ? 0 : p.v[i] > 0 ? std::pow(2 * da, p.v[i]) : infinity;
        }
        const double shift = db * std::abs(std::log(magnitude)) -
                             (std::abs(p.v[i]) + db) * std::log1p(-da / magnitude);
        return y[i] == 0 ? 0 : std::abs(y[i]) * std::expm1(shift);
    };
    set_errors(
        result, model->step, [&, x = *left, p = *right, y = elements(result.value)](Index i) {
            const double own = y[i] == 0 ? 0
                                         : model->library * std::abs(y[i]) *
                                               (1 + std::abs(std::log(std::abs(y[i]))) / 2);
            const double deviation = change(i, std::sqrt(x.s[i]), std::sqrt(p.s[i]));
            return Errors{change(i, x.e[i], p.e[i]) + own, deviation * deviation + own * own / 3};
        });
    if (a.slack || b.slack) {
        set_slack(result, model->step,
                  [&, x = *left, p = *right](Index i) { return change(i, x.k[i], p.k[i]); });
    }
    return finish(std::move(result));
}

} // namespace gradcheck
