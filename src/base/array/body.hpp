#pragma once

#include "base/array/arithmetic.hpp"
#include "base/array/lineage.hpp"
#include "base/core/memory.hpp"
#include "base/core/simd.hpp"
#include "base/scalar/double_double.hpp"

#include <array>
#include <type_traits>

namespace gradcheck {

/// One number for each element. A null plane is all zeros.
using Plane = std::shared_ptr<std::byte>;

template <class T = double> T* elements(const Plane& plane) {
    return reinterpret_cast<T*>(plane.get());
}

/// A plane of doubles, element i being formula(i).
template <class Formula> Plane tabulate(Index count, const Formula& formula) {
    Plane plane = allocate(count * sizeof(double));
    each(count, [formula, to = elements(plane)](Index i) { to[i] = formula(i); });
    return plane;
}

/// `plane`, or zeros that must not be written.
Plane or_zeros(const Plane& plane, Index count);

class Deferred;

struct Array::Body {
    const Arithmetic* arithmetic = nullptr;
    Shape shape;
    Index size = 0;
    Plane value;
    Plane low; ///< Of double-doubles.
    Plane worst;
    Plane variance; ///< Null exactly if `worst` is.
    Plane slack;    ///< Half the range of right values, downstream of a kink.
    Lineage lineage;
    /// In a shadow: `finish` has yet to round the values to this dtype.
    std::optional<DType> awaits_rounding;
    /// If set, there are no planes: Array::body() gives the body that has them.
    std::shared_ptr<Deferred> deferred;

    /// Null unless `a` has yet to be converted from its tensor, or computed.
    static const Deferred* unread(const Array& a);

    /// With uninitialised values and no errors.
    static Body blank(const Arithmetic& arithmetic, Shape shape);

    static constexpr std::array planes{&Body::value, &Body::low, &Body::worst, &Body::variance,
                                       &Body::slack};

    /// Bytes for each element of a plane. Arrays of floats have only values.
    [[nodiscard]] std::size_t width() const {
        return arithmetic->number == Arithmetic::Number::fp32 ? 4 : 8;
    }
    [[nodiscard]] DType dtype() const { return width() == 4 ? DType::fp32 : DType::fp64; }
    [[nodiscard]] const ErrorModel* model() const {
        return arithmetic->model ? &*arithmetic->model : nullptr;
    }
};

using Body = Array::Body;

/// Replaces the values of a shadow's body by what storage keeps of them.
void round_in_shadow(Body& body);
/// Replaces a scalar quotient by the product with a rounded reciprocal.
void divide_in_shadow(Body& quotient, const Body& dividend, const Body& divisor);

inline Array finish(Body body) {
    if (body.awaits_rounding) {
        round_in_shadow(body);
    }
    return Array(std::make_shared<const Body>(std::move(body)));
}

inline bool has_sites(const Array& a, Shadow::Sites sites) {
    const auto& shadow = a.body().arithmetic->shadow;
    return shadow && shadow->sites == sites;
}

/// `saved` and `either`, as a shadow has them.
Array with_overflowed_outputs(const Array& a);
Array chosen_in_shadow(const Array& primary, std::span<const std::function<Array()>> customary);

/// Has a shadow really perform this rounding, if it is one to the working dtype.
inline void mark_for_shadow(Body& body, Rounding rounding) {
    const Arithmetic& arithmetic = *body.arithmetic;
    if (arithmetic.shadow && arithmetic.shadow->sites == Shadow::Sites::all &&
        rounding.unit == arithmetic.model->storage.unit &&
        rounding.unit > arithmetic.model->accumulator.unit) {
        body.awaits_rounding = arithmetic.model->dtype;
    }
}

/// A body's values as T: float, double or DoubleDouble.
template <class T> class Numbers {
  public:
    explicit Numbers(const Body& body) : data_(elements<T>(body.value)) {}
    T operator[](Index i) const { return data_[i]; }
    void set(Index i, T x) const { data_[i] = x; }

  private:
    T* data_;
};

template <> class Numbers<DoubleDouble> {
  public:
    explicit Numbers(const Body& body) : high_(elements(body.value)), low_(elements(body.low)) {}
    DoubleDouble operator[](Index i) const { return {high_[i], low_[i]}; }
    void set(Index i, DoubleDouble x) const {
        high_[i] = x.high;
        low_[i] = x.low;
    }

  private:
    double* high_;
    double* low_;
};

inline double leading(double x) { return x; }
inline double leading(DoubleDouble x) { return x.high; }

/// Calls action(T{}) with the body's type of number.
template <class Action> void with_number(const Body& body, const Action& action) {
    switch (body.arithmetic->number) {
    case Arithmetic::Number::fp32: action(float{}); break;
    case Arithmetic::Number::fp64: action(double{}); break;
    case Arithmetic::Number::double_double: action(DoubleDouble{}); break;
    }
}

/// The planes of a tracked body, for reading in a loop.
struct Tracked {
    const double* v;
    const double* e;
    const double* s;
    const double* k;

    [[nodiscard]] Errors errors(Index i) const { return {e[i], s[i]}; }
    [[nodiscard]] double radius(Index i) const { return budget(errors(i)) + k[i]; }
};

/// Keeps alive the zeros that stand in for a tracked body's null planes.
class TrackedView {
  public:
    explicit TrackedView(const Body& body)
        : zeros_(body.worst && body.slack ? nullptr : or_zeros(nullptr, body.size)),
          planes_{elements(body.value), elements(body.worst ? body.worst : zeros_),
                  elements(body.variance ? body.variance : zeros_),
                  elements(body.slack ? body.slack : zeros_)} {}
    Tracked operator*() const { return planes_; }

  private:
    Plane zeros_;
    Tracked planes_;
};

/// Sets the errors of `result` to before(i), and then one rounding.
template <class Before> void set_errors(Body& result, Rounding rounding, const Before& before) {
    Plane worst = allocate(result.size * sizeof(double));
    Plane variance = allocate(result.size * sizeof(double));
    each(result.size,
         [=, v = elements(result.value), e = elements(worst), s = elements(variance)](Index i) {
             const Errors errors = rounding(v[i], before(i));
             e[i] = errors.worst;
             s[i] = errors.variance;
         });
    result.worst = std::move(worst);
    result.variance = std::move(variance);
    mark_for_shadow(result, rounding);
}

/// Sets the slack of `result` to before(i), stretched by one rounding. An infinity that meets a
/// kink has no bound, since the kink may mask it.
template <class Before> void set_slack(Body& result, Rounding rounding, const Before& before) {
    result.slack = tabulate(result.size, [=, v = elements(result.value)](Index i) {
        const double slack = before(i) * (1 + 2 * rounding.unit);
        return pick(is_finite(v[i]), pick(slack < infinity, slack, infinity),
                    pick(slack > 0, infinity, 0));
    });
}

/// `a` after one more rounding.
Array rounded(const Array& a, Rounding rounding);

/// A shape as three axes around `axis`.
struct Around {
    Around(const Shape& shape, Index first_axis, Index axes = 1);
    std::size_t axis;
    Index outer = 1;
    Index count = 1;
    Index inner = 1;
};

} // namespace gradcheck
