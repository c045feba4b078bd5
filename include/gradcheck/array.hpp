#pragma once

#include <gradcheck/tensor.hpp>

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

// The vocabulary of analytic kernels. A kernel is written once. On the `cpu` device its arrays hold
// plain fp32 or fp64 numbers; in the oracle they hold far more precise ones, and each operation
// also works out how large a correct device's rounding error may be.

namespace gradcheck {

/// An immutable row-major array. A default-constructed one is absent, and acts as an exact zero:
/// absent + a is a, and absent * a, sum(absent) and reshape(absent) are absent.
class Array {
  public:
    struct Body;

    Array() = default;
    explicit Array(std::shared_ptr<const Body> body) : body_(std::move(body)) {}

    explicit operator bool() const { return body_ != nullptr; }
    [[nodiscard]] const Shape& shape() const;
    [[nodiscard]] Index size() const { return element_count(shape()); }
    /// A negative axis counts from the end.
    [[nodiscard]] Index size(Index axis) const;
    [[nodiscard]] const Body& body() const;

    /// The elements, for decisions such as where a maximum lies; and as indices.
    [[nodiscard]] std::vector<double> values() const;
    [[nodiscard]] std::vector<Index> indices() const;
    /// How far a correct device's elements may lie from `values()`. Empty if they are exact.
    [[nodiscard]] std::vector<double> radii() const;

  private:
    std::shared_ptr<const Body> body_;
};

using Arrays = std::vector<Array>;

/// A scalar operand. `low` holds what an irrational constant has beyond fp64.
struct Constant {
    Constant(double value, double low = 0) : high(value), low(low) {}
    double high;
    double low;
};

// Making arrays, of the same kind of number as `like`.

/// Of rank 0. A device may round it.
Array constant(const Array& like, Constant value);
Array zeros(const Array& like, const Shape& shape);
/// Values that every device has exactly, such as a mask or a count. Where `slack` is given, any
/// value within it is right too.
Array exact(const Array& like, const Shape& shape, std::span<const double> values,
            std::span<const double> slack = {});
/// Any value from `low` to `high` is right, and a plain device computes `typical`.
Array within(const Array& like, const Shape& shape, std::span<const double> typical,
             std::span<const double> low, std::span<const double> high);

// Arithmetic, with NumPy's broadcasting. Each operation rounds.

/// Throws Error if the shapes do not broadcast.
Shape broadcast_shape(const Shape& a, const Shape& b);

Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);
Array operator-(const Array& a);
inline Array operator+(const Array& a, Constant b) { return a + constant(a, b); }
inline Array operator-(const Array& a, Constant b) { return a - constant(a, b); }
inline Array operator*(const Array& a, Constant b) { return a ? a * constant(a, b) : a; }
inline Array operator/(const Array& a, Constant b) { return a ? a / constant(a, b) : a; }
inline Array operator+(Constant a, const Array& b) { return b + a; }
inline Array operator-(Constant a, const Array& b) { return constant(b, a) - b; }
inline Array operator*(Constant a, const Array& b) { return b * a; }
inline Array operator/(Constant a, const Array& b) { return constant(b, a) / b; }
Array square(const Array& a);
Array abs(const Array& a);
/// The nearest values of a dtype. Where a device's own errors could tip one, either side is right.
/// What is too large for fp8 stays so, until it is stored.
Array cast(const Array& a, DType dtype);
/// a * factor with no rounding, for exact factors that are 0 or a power of two.
Array scaled(const Array& a, const Array& factor);

// Library functions.

Array exp(const Array& a);
Array expm1(const Array& a);
Array log(const Array& a);
Array log1p(const Array& a);
Array sqrt(const Array& a);
/// 1/sqrt(a), for an `a` that no rounding takes below `floor`, such as a variance plus eps.
Array rsqrt(const Array& a, double floor = 0);
Array sin(const Array& a);
Array cos(const Array& a);
Array tanh(const Array& a);
Array erf(const Array& a);
Array erfc(const Array& a);
Array pow(const Array& base, const Array& exponent);

// Choosing.

/// `a` where the exact `mask` is not zero, else `b`.
Array where(const Array& mask, const Array& a, const Array& b);
/// Exact masks of the elements whose value is below, or equal to, a number.
Array is_below(const Array& a, double limit);
Array is_equal(const Array& a, double value);
/// `below` where x < kink and `above` where x > kink. On the kink, or within rounding of it, any
/// value between the two is right.
Array branch(const Array& x, double kink, const Array& below, const Array& above);

// Moving elements, exactly.

Array reshape(const Array& a, const Shape& shape);
Array broadcast_to(const Array& a, const Shape& shape);
/// Element (i, j, ...) is the row-major element offset + i strides[0] + j strides[1] + ... of `a`.
Array view(const Array& a, const Shape& shape, const Shape& strides, Index offset = 0);
Array permute(const Array& a, const Shape& axes);
Array slice(const Array& a, Index axis, Index start, Index count);
Array concat(const Arrays& parts, Index axis);
/// Entry i of the result's `axis` is entry sources[i] of a's, or zero where that is negative.
Array take(const Array& a, Index axis, std::span<const Index> sources);

// Accumulating. A reduced axis stays, with size 1.

Array sum(const Array& a, const Shape& axes);
Array mean(const Array& a, const Shape& axes);
/// sum(a * b), knowing that an error common to one factor's elements does not average out.
Array dot(const Array& a, const Array& b, const Shape& axes);
/// The adjoint of `broadcast_to`.
Array sum_to(const Array& a, const Shape& shape);
/// The adjoint of `take`: entry i of `axis` is added to entry targets[i] of `count`.
Array scatter_sum(const Array& a, Index axis, std::span<const Index> targets, Index count);
Array cumsum(const Array& a, Index axis);
/// NaN if any element is; -inf over no elements.
Array max(const Array& a, Index axis);

/// [..., m, k] by [..., k, n], with equal leading axes. A transposed operand has its last two
/// axes swapped.
struct MatmulOptions {
    bool transpose_a = false;
    bool transpose_b = false;
    /// The terms of a sum come from rows that were computed apart, so a's errors in them have no
    /// offset in common.
    bool separate_rows = false;
};
Array matmul(const Array& a, const Array& b, MatmulOptions options = {});

/// product + addend, where a device may round the product to storage first, or may start its
/// accumulator of `terms` terms from the addend, as with a bias or a second product.
Array add_to_product(const Array& product, const Array& addend, Index terms);

// What a device may do. These change the error budget and never the values.

/// A value that is kept for a later pass or stage, so rounded to storage from the `saved` tier on.
Array saved(const Array& a);
/// A value that is rounded to storage at every tier.
Array stored(const Array& a);
/// A value that a device forms as the difference of numbers of this exact size, such as the
/// fraction of a coordinate.
Array fraction_of(const Array& a, const Array& whole);
/// A value whose error cancels from the result, such as the shift inside a softmax.
Array error_free(const Array& a);
/// A value whose roundings may all lean one way, as those of a long product of numbers near 1 do.
Array leaning(const Array& a);
/// `primary`, with the largest error of it and of the customary other formulas for it. Those run
/// in the oracle only, and count only where they are finite.
Array either(const Array& primary, std::initializer_list<std::function<Array()>> customary);
/// `a`, whose range of right values on a kink is cut to that of another formula for it. That one
/// runs in the oracle only.
Array narrowed(const Array& a, const std::function<Array()>& tighter);

/// Runs `body` on blocks of the operands' common first axis, in cache and in parallel, and joins
/// the blocks of its results. The first operand must be present. Every block gets the
/// whole of an operand that has one row.
Arrays by_rows(const Arrays& operands, const std::function<Arrays(const Arrays&)>& body);

} // namespace gradcheck
