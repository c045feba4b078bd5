#include "kit.hpp"

#include <numbers>

namespace zoo {
namespace {

using std::exp;

/// f, f' and f''.
struct Jet {
    Acc f;
    Acc d1;
    Acc d2;
};

constexpr Int vector_width = 8;

/// Changes how a kernel sees its tensors, as the variant's addressing would.
void address(Operand& x, Operand& y) {
    const auto long_axes = std::count_if(x.value.shape.begin(), x.value.shape.end(),
                                         [](Int size) { return size > 1; });
    const bool column = x.value.shape.size() > 1 && long_axes == 1;
    if (is("x_strides_ignored") || (is("column_taken_as_dense") && column)) {
        x.value = x.value.as_dense();
    } else if (is("gy_strides_ignored")) {
        y.grad = y.grad.as_dense();
    } else if (is("output_strides_ignored")) {
        y.value = y.value.as_dense();
    } else if (is("gy_with_strides_of_x") && y.grad) {
        y.grad.strides = x.value.strides;
        y.grad.contiguous = x.value.contiguous;
    } else if (is("aligned_loads") && x.value.contiguous) {
        // A 16-byte load that ignores the low bits of its address.
        x.value.data =
            static_cast<char*>(x.value.data) - reinterpret_cast<std::uintptr_t>(x.value.data) % 16;
    }
}

template <Jet (*function)(const Args&, Acc x, bool in_tail)> void unary(const Args& k) {
    Operand x = k.in("x");
    Operand y = k.out();
    address(x, y);
    const Int size = x.value.size;
    const Int body = size / vector_width * vector_width;
    for (Int i = 0; i < size; ++i) {
        const Jet jet = function(k, x.value[i], i >= body);
        const Acc gy = is("upstream_ignored") ? 1 : y.grad[i];
        if (k.pass == 0) {
            y.value.set(i, jet.f);
        } else if (k.pass == 1) {
            if (i < body || !is("tail_unwritten")) {
                x.grad.set(i, i >= body && is("tail_zeroed") ? 0 : gy * jet.d1);
            }
            if (is("in_place_on_gy")) {
                y.grad.set(i, gy * jet.d1);
            }
        } else {
            x.grad2.set(i, is("once_differentiable") ? 0 : k.step(gy * x.tangent[i]) * jet.d2);
            y.tangent.set(i, x.tangent[i] * jet.d1);
        }
    }
    if (is("unmasked_store") && k.pass == 0 && y.value.contiguous) {
        for (Int i = size; i % vector_width != 0; ++i) {
            y.value.set(i, 0);
        }
    }
}

Acc logistic(Acc x) { return 1 / (1 + exp(-x)); }

Jet tanh(const Args& k, Acc x, bool /*in_tail*/) {
    Acc y = std::tanh(x);
    if (is("ratio_of_exps")) {
        y = (exp(2 * x) - 1) / (exp(2 * x) + 1);
    } else if (is("float_library_call")) {
        y = std::tanh(static_cast<float>(x));
    } else if (is("by_expm1")) {
        const Acc t = std::expm1(-2 * std::abs(x));
        y = std::copysign(t / (t + 2), x);
    }
    const Acc kept = is("saved_output") ? k.stored(y) : y;
    const Acc sech = 1 / std::cosh(x);
    const Acc slope = is("by_cosh") ? sech * sech : 1 - kept * kept;
    return {y, slope, (is("second_order_halved") ? -1 : -2) * kept * slope};
}

Jet sigmoid(const Args& k, Acc x, bool /*in_tail*/) {
    Acc y = logistic(x);
    if (is("exp_over_one_plus_exp")) {
        y = exp(x) / (1 + exp(x));
    } else if (is("by_exp2")) {
        y = 1 / (1 + std::exp2(-x * std::numbers::log2e_v<Acc>));
    }
    const Acc kept = is("saved_output") ? k.stored(y) : y;
    return {y, kept * (1 - kept), kept * (1 - kept) * (1 - 2 * kept)};
}

Jet softplus(const Args& k, Acc x, bool /*in_tail*/) {
    const Acc beta = k.number("beta");
    const Acc z = beta * x;
    const Acc s = logistic(z);
    Jet jet{(std::max<Acc>(z, 0) + std::log1p(exp(-std::abs(z)))) / beta, s, beta * s * (1 - s)};
    if (is("unguarded_exp")) {
        jet.f = std::log1p(exp(z)) / beta;
    } else if (is("unguarded_second_order")) {
        jet.d2 = beta * exp(z) / ((1 + exp(z)) * (1 + exp(z)));
    } else if (is("beta_dropped")) {
        jet.d2 = s * (1 - s);
    } else if (is("pieces_differentiated")) {
        // The derivatives of max(z, 0) and of |z| are both taken as 0 at 0.
        jet.d1 = z == 0 ? 0 : s;
    }
    return jet;
}

Jet silu(const Args& k, Acc x, bool /*in_tail*/) {
    const Acc s = k.step(logistic(x));
    const Acc rest = k.step(1 - s);
    const Acc slope = is("product_rule_forgotten") ? s : s * k.step(1 + k.step(x * rest));
    const Acc bend = k.step(s * rest) * k.step(2 + k.step(x * k.step(1 - 2 * s)));
    return {x * s, k.step(slope), k.step(bend)};
}

Jet gelu(const Args& k, Acc x, bool /*in_tail*/) {
    const Acc root_2_over_pi = std::numbers::sqrt2_v<Acc> * std::numbers::inv_sqrtpi_v<Acc>;
    const Acc cubic = is("mistyped_constant") ? Acc(0.044175) : Acc(0.044715);
    const Acc t = std::tanh(root_2_over_pi * (x + cubic * x * x * x));
    const Acc du = root_2_over_pi * (1 + 3 * cubic * x * x);
    const Acc ddu = root_2_over_pi * 6 * cubic * x;
    const Jet approximate{x * (1 + t) / 2, (1 + t + x * (1 - t * t) * du) / 2,
                          (1 - t * t) * (du + x * (ddu - 2 * t * du * du) / 2)};
    if (k.word("approximate") == "tanh" || (is("backward_of_tanh_form") && k.pass > 0)) {
        return approximate;
    }
    const Acc z = x / std::numbers::sqrt2_v<Acc>;
    const Acc cdf = (is("by_erfc") ? std::erfc(-z) : 1 + std::erf(z)) / 2;
    const Acc pdf = root_2_over_pi / 2 * exp(-x * x / 2);
    return {x * cdf, cdf + x * pdf, pdf * (2 - x * x)};
}

Jet relu(const Args& /*k*/, Acc x, bool in_tail) {
    // The vector instruction for max returns its second operand when the first is NaN.
    const Acc y = is("vector_max_drops_nan") && !in_tail ? (x > 0 ? x : 0) : (x < 0 ? 0 : x);
    return {y, Acc(is("one_at_zero") ? x >= 0 : x > 0), 0};
}

Jet leaky_relu(const Args& k, Acc x, bool /*in_tail*/) {
    const Acc slope = k.number("slope");
    if (is("as_maximum")) {
        return x > slope * x ? Jet{x, 1, 0} : Jet{slope * x, slope, 0};
    }
    if (is("both_masks_at_zero") && x == 0) {
        return {0, 1 + slope, 0};
    }
    return x > 0 ? Jet{x, 1, 0} : Jet{slope * x, slope, 0};
}

Jet elu(const Args& k, Acc x, bool /*in_tail*/) {
    const Acc alpha = k.number("alpha");
    const Acc slope = (is("alpha_dropped") ? 1 : alpha) * exp(x);
    if (is("masks_multiplied")) {
        const Acc left = x <= 0;
        return {x > 0 ? x : alpha * std::expm1(x), (1 - left) + left * slope, left * slope};
    }
    return x > 0 ? Jet{x, 1, 0} : Jet{alpha * std::expm1(x), slope, slope};
}

Jet hardswish(const Args& /*k*/, Acc x, bool /*in_tail*/) {
    const Acc y = x * std::clamp<Acc>(x + 3, 0, 6) / 6;
    if (is("gap_at_break_point") && x == 3) {
        return {y, 0, 0};
    }
    return x <= -3 ? Jet{y, 0, 0} : x >= 3 ? Jet{y, 1, 0} : Jet{y, x / 3 + Acc(0.5), Acc(1) / 3};
}

Jet cos(const Args& /*k*/, Acc x, bool /*in_tail*/) {
    return {std::cos(x), is("sign_lost") ? std::sin(x) : -std::sin(x), -std::cos(x)};
}

Jet log1p(const Args& /*k*/, Acc x, bool /*in_tail*/) {
    const Acc slope = 1 / (1 + x);
    return {is("log_of_sum") ? std::log(1 + x) : std::log1p(x), slope, -slope * slope};
}

void rrelu(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const View noise = k.out(1).value;
    const Acc lower = k.number("lower");
    const Acc upper = k.number("upper");
    const bool training = k.integer("training") != 0;
    const Acc midpoint = (lower + upper) / 2;
    for (Int i = 0; i < x.value.size; ++i) {
        if (k.pass == 0) {
            const Acc drawn = lower + (upper - lower) * static_cast<Acc>(next_random());
            noise.set(i, x.value[i] > 0 ? 1 : (training ? drawn : midpoint));
        }
        Acc slope = x.value[i] > 0 ? 1 : (training ? noise[i] : midpoint);
        if (k.pass == 0) {
            y.value.set(i, slope * x.value[i]);
            continue;
        }
        if (is("narrow_range_as_identity") && training && upper - lower < Acc(1e-6)) {
            slope = 1;
        } else if (is("backward_in_evaluation_mode") && x.value[i] <= 0) {
            slope = midpoint;
        }
        if (k.pass == 1) {
            x.grad.set(i, slope * y.grad[i]);
        } else {
            x.grad2.set(i, 0);
            y.tangent.set(i, slope * x.tangent[i]);
        }
    }
}

/// f and its two partial derivatives.
struct Partials {
    Acc f;
    Acc da;
    Acc db;
};

template <Partials (*function)(Acc, Acc)> void binary(const Args& k) {
    const Operand a = k.in("a");
    const Operand b = k.in("b");
    const Operand y = k.out();
    Buffer ga(a.value.size);
    Buffer gb(b.value.size);
    for (Int i = 0; i < y.value.size; ++i) {
        const Int ia = a.value.source(i, y.value.shape);
        const Int ib = b.value.source(i, y.value.shape);
        const Partials p = function(a.value[ia], b.value[ib]);
        if (k.pass == 0) {
            y.value.set(i, p.f);
        }
        ga[ia] += y.grad[i] * p.da;
        gb[ib] = (is("broadcast_not_summed") ? 0 : gb[ib]) + y.grad[i] * p.db;
    }
    if (k.pass == 1) {
        a.grad.assign(ga);
        b.grad.assign(gb);
    }
}

Partials mul(Acc a, Acc b) { return {a * b, b, a}; }

Partials div(Acc a, Acc b) {
    if (is("by_reciprocal")) {
        const Acc r = 1 / b;
        return {a * r, r, -(a * r) * r};
    }
    return {a / b, 1 / b, is("squared_divisor") ? -a / (b * b) : -(a / b) / b};
}

Partials maximum(Acc a, Acc b) {
    const Acc at_tie = is("tie_to_both") ? 1 : Acc(0.5);
    const Acc larger = a > b || std::isnan(a) ? a : b;
    if (is("tie_to_first")) {
        return {larger, Acc(a >= b), Acc(a < b)};
    }
    return {larger, a == b ? at_tie : Acc(a > b), a == b ? at_tie : Acc(b > a)};
}

[[maybe_unused]] const bool offered[] = {
    offer<unary<tanh>>("tanh", 2),
    offer<unary<sigmoid>>("sigmoid", 2),
    offer<unary<softplus>>("softplus", 2),
    offer<unary<silu>>("silu", 2),
    offer<unary<gelu>>("gelu", 2),
    offer<unary<relu>>("relu", 2),
    offer<unary<leaky_relu>>("leaky_relu", 2),
    offer<unary<elu>>("elu", 2),
    offer<unary<hardswish>>("hardswish", 2),
    offer<unary<cos>>("cos", 2),
    offer<unary<log1p>>("log1p", 2),
    offer<rrelu>("rrelu", 2),
    offer<binary<mul>>("mul", 1),
    offer<binary<div>>("div", 1),
    offer<binary<maximum>>("maximum", 1),
};

} // namespace
} // namespace zoo
