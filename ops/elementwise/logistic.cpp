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

Array Logistic::softplus_slope() const {
    return either(value_, {[this] { return exp(x_ - saved(softplus())); }});
}

Array Logistic::softplus_bend() const {
    const auto from_slope = [this] {
        const Array s = saved(softplus_slope());
        return s - square(s);
    };
    return either(slope(), {from_slope});
}

Array Logistic::silu() const { return x_ * saved(value_); }

Array Logistic::silu_slope() const {
    const Array s = saved(value_);
    // From the output y, it is y + s (1 - y).
    const auto from_output = [&] {
        const Array y = saved(x_ * value_);
        return y + s * (1 - y);
    };
    return either(s + x_ * slope(), {from_output});
}

Array Logistic::silu_bend() const {
    const Array s_slope = slope();
    return s_slope * 2 + s_slope * x_ * skew();
}

Array tanh_slope(const Array& x) {
    const Array tail = exp(abs(x) * -2);
    const auto from_output = [&x] {
        const Array y = saved(tanh(x));
        return either(1 - square(y), {[&y] { return (1 + y) * (1 - y); }});
    };
    return either(4 * tail / square(1 + tail), {from_output});
}

} // namespace gradcheck
