#include "ops/elementwise/logistic.hpp"

namespace gradcheck {

Logistic::Logistic(const Array& x)
    : x_(x), negative_(is_below(x, 0)), tail_(exp(-abs(x))), major_(1 / (1 + tail_)),
      minor_(tail_ * major_), value_(where(negative_, minor_, major_)) {}

Array Logistic::complement() const {
    return either(where(negative_, major_, minor_), {[this] { return 1 - saved(value_); }});
}

Array Logistic::slope() const { return saved(value_) * complement(); }

Array Logistic::skew() const {
    return either(-tanh(x_ * 0.5), {[this] { return complement() - saved(value_); }});
}

Array Logistic::softplus() const { return where(negative_, {}, x_) + log1p(tail_); }

} // namespace gradcheck
