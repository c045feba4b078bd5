#include "ops/norm/exponentials.hpp"

#include "base/array/shadow.hpp"
#include "base/core/rounding.hpp"

namespace gradcheck {
namespace {

/// Any constant will do as the shift, so it carries no derivative.
double shift_for(const std::vector<Real>& x) {
    double largest = -infinity;
    for (const Real& element : x) {
        largest = std::max(largest, element.rounded());
    }
    return is_finite(largest) ? largest : 0;
}

Real shifted_log_sum(const std::vector<Real>& x, double shift) {
    Real total;
    for (const Real& element : x) {
        total += exp(element - shift);
    }
    return log(total);
}

/// A row that is all -inf has no largest to take off.
Array unless_masked(const Array& largest) {
    return where(is_equal(largest, -infinity), {}, largest);
}

} // namespace

Real log_sum_exp(const std::vector<Real>& x) {
    const double shift = shift_for(x);
    return shifted_log_sum(x, shift) + shift;
}

std::vector<Real> log_softmax(const std::vector<Real>& x) {
    const double shift = shift_for(x);
    const Real log_total = shifted_log_sum(x, shift);
    std::vector<Real> y;
    for (const Real& element : x) {
        y.push_back((element - shift) - log_total);
    }
    return y;
}

Exponentials::Exponentials(const Array& x)
    : x_(x), shift_(unless_masked(max(error_free(x), -1))), powers_(exp(x - shift_)),
      total_(sum(powers_, {-1})) {}

Array Exponentials::probabilities() const {
    // exp(x - lse), and exp2(c x - c max): in both the exponent has errors of the size of x.
    return either(powers_ / total_, {[this] { return exp(x_ - log_sum()); }});
}

Array Exponentials::log_probabilities(const Array& x) const {
    return either(x - shift_ - log(total_), {[&] { return x - log_sum(); }});
}

Array Exponentials::probabilities_from_logarithms() const {
    // PyTorch also stores the shifted sum and its logarithm. That is no larger an error than the
    // logarithms' own, but a whole row shares it.
    return saved(either(powers_ / total_, {[this] { return exp(saved(log_probabilities(x_))); },
                                           [this] {
                                               return is_shadow(x_) ? exp(x_ - shift_ -
                                                                          saved(log(saved(total_))))
                                                                    : Array();
                                           }}));
}

Array Exponentials::log_sum() const {
    return where(is_equal(shift_, infinity), shift_, shift_ + log(total_));
}

Array centred(const Array& p, const Array& a) { return a - dot(a, p, {-1}); }

Array softmax_product(const Array& p, const Array& a) {
    const Array weighted = dot(a, p, {-1});
    return either(p * (a - weighted), {[&] { return p * a - p * weighted; }});
}

Array softmax_second_order(const Array& p, const Array& g, const Array& v) {
    const Array g_mean = dot(g, p, {-1});
    const Array v_mean = dot(v, p, {-1});
    return either(softmax_product(p, (g - g_mean) * (v - v_mean)),
                  {[&] { return softmax_product(p, v * g - v * g_mean - g * v_mean); }});
}

} // namespace gradcheck
