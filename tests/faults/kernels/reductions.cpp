#include "kit.hpp"

namespace zoo {
namespace {

Lanes reduced_lanes(const Args& k, const View& x) {
    Ints axes = k.integers("axis");
    if (is("axes_taken_as_adjacent") && !axes.empty()) {
        const Int last = *std::max_element(axes.begin(), axes.end());
        const Lanes right(x.shape, axes);
        for (Int i = 0; i < std::ssize(axes); ++i) {
            axes[i] = last - i;
        }
        // The launch is sized from the true shapes.
        Lanes wrong(x.shape, axes);
        return wrong.count == right.count ? wrong : right;
    }
    return {x.shape, axes};
}

template <bool is_mean> void sum(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at = reduced_lanes(k, x.value);
    Acc divisor = is_mean ? static_cast<Acc>(at.length) : 1;
    if (is("count_in_storage_type")) {
        divisor = k.stored(divisor);
    } else if (is("backward_divides_by_all") && k.pass == 1) {
        divisor = static_cast<Acc>(x.value.size);
    }
    const auto reduce = [&](const View& from, Int lane) {
        if (is("scaled_terms") && at.length > 0) {
            return k.sum(at.length, [&](Int i) { return from[at(lane, i)] * (1 / divisor); });
        }
        const Acc total = k.sum(at.length, [&](Int i) { return from[at(lane, i)]; });
        return (is("sum_stored_then_divided") ? k.stored(total) : total) / divisor;
    };
    for (Int lane = 0; lane < at.count; ++lane) {
        if (k.pass == 0) {
            y.value.set(lane, reduce(x.value, lane));
        } else if (k.pass == 2) {
            y.tangent.set(lane, reduce(x.tangent, lane));
        }
        for (Int i = 0; i < at.length && k.pass > 0; ++i) {
            (k.pass == 1 ? x.grad : x.grad2)
                .set(at(lane, i), k.pass == 1 ? y.grad[lane] / divisor : 0);
        }
    }
}

void var(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at = reduced_lanes(k, x.value);
    const auto n = static_cast<Acc>(at.length);
    const bool uncorrected =
        is("correction_ignored") || (is("backward_divides_by_n") && k.pass == 1);
    const Acc divisor = std::max<Acc>(n - (uncorrected ? 0 : k.number("correction")), 0);
    for (Int lane = 0; lane < at.count; ++lane) {
        const auto value = [&](Int i) { return x.value[at(lane, i)]; };
        Acc mean = k.sum(at.length, value) / n;
        Acc squares =
            k.sum(at.length, [&](Int i) { return (value(i) - mean) * (value(i) - mean); });
        if (is("one_pass")) {
            squares =
                k.sum(at.length, [&](Int i) { return value(i) * value(i); }) - n * mean * mean;
        } else if (is("welford")) {
            mean = squares = 0;
            for (Int i = 0; i < at.length; ++i) {
                const Acc delta = value(i) - mean;
                mean += delta / static_cast<Acc>(i + 1);
                squares += delta * (value(i) - mean);
            }
        }
        if (k.pass == 0) {
            y.value.set(lane, squares / divisor);
        }
        for (Int i = 0; i < at.length && k.pass == 1; ++i) {
            x.grad.set(at(lane, i), 2 * y.grad[lane] * (value(i) - mean) / divisor);
        }
    }
}

void prod(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at = reduced_lanes(k, x.value);
    for (Int lane = 0; lane < at.count; ++lane) {
        Buffer before(at.length + 1, 1);
        for (Int i = 0; i < at.length; ++i) {
            before[i + 1] = before[i] * x.value[at(lane, i)];
        }
        if (k.pass == 0) {
            y.value.set(lane, before.back());
            continue;
        }
        Acc after = 1;
        for (Int i = at.length; i-- > 0;) {
            const Acc value = x.value[at(lane, i)];
            const Acc others = is("divides_by_x") ? before.back() / value : before[i] * after;
            x.grad.set(at(lane, i), y.grad[lane] * others);
            after *= value;
        }
    }
}

void max(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at = reduced_lanes(k, x.value);
    for (Int lane = 0; lane < at.count; ++lane) {
        // The last vector's spare lanes are loaded as zeros.
        Acc top = is("tail_padded_with_zeros") && at.length % 8 != 0 ? 0 : -infinity;
        for (Int i = 0; i < at.length; ++i) {
            const Acc value = x.value[at(lane, i)];
            top = value > top || std::isnan(value) ? value : top;
        }
        if (k.pass == 0) {
            y.value.set(lane, top);
            continue;
        }
        const Acc ties = k.sum(at.length, [&](Int i) { return Acc(x.value[at(lane, i)] == top); });
        Acc share = is("tie_to_all") || is("tie_to_first") ? y.grad[lane] : y.grad[lane] / ties;
        for (Int i = 0; i < at.length; ++i) {
            const bool wins = x.value[at(lane, i)] == top;
            x.grad.set(at(lane, i), wins ? share : 0);
            share = wins && is("tie_to_first") ? 0 : share;
        }
    }
}

void cumsum(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at(x.value.shape, k.integers("axis"));
    const View& from = k.pass == 0 ? x.value : y.grad;
    const View& to = k.pass == 0 ? y.value : x.grad;
    const bool backwards = k.pass == 1 && !is("backward_not_reversed");
    for (Int lane = 0; lane < at.count; ++lane) {
        const auto place = [&](Int i) { return at(lane, backwards ? at.length - 1 - i : i); };
        Buffer scan(at.length);
        for (Int i = 0; i < at.length; ++i) {
            const bool carries =
                i > 0 && !is("doubling_scan") && !(is("carry_lost") && i % 64 == 0);
            scan[i] = from[place(i)] + (carries ? scan[i - 1] : 0);
            scan[i] = is("storage_accumulator") ? k.stored(scan[i]) : scan[i];
        }
        for (Int reach = 1; is("doubling_scan") && reach < at.length; reach *= 2) {
            for (Int i = at.length - 1; i >= reach; --i) {
                scan[i] += scan[i - reach];
            }
        }
        for (Int i = 0; i < at.length; ++i) {
            to.set(place(i), scan[i]);
        }
    }
}

void mse_loss(const Args& k) {
    const Operand x = k.in("x");
    const Operand target = k.in("target");
    const Operand y = k.out();
    const bool each = k.word("reduction") == "none";
    const Acc divisor = k.word("reduction") == "mean" ? static_cast<Acc>(x.value.size) : 1;
    Buffer squares(x.value.size);
    for (Int i = 0; i < x.value.size; ++i) {
        const Acc difference = x.value[i] - target.value[i];
        squares[i] = difference * difference;
        if (k.pass == 1) {
            const Acc slope =
                (is("two_dropped") ? 1 : 2) * difference * y.grad[each ? i : 0] / divisor;
            x.grad.set(i, slope);
            target.grad.set(i, is("target_gets_zeros") ? 0 : -slope);
        }
    }
    if (k.pass == 0) {
        y.value.assign(each ? squares : Buffer{k.add_up(squares) / divisor});
    }
}

[[maybe_unused]] const bool offered[] = {
    offer<sum<false>>("sum", 2),    offer<sum<true>>("mean", 2), offer<var>("var", 1),
    offer<prod>("prod", 1),         offer<max>("max", 1),        offer<cumsum>("cumsum", 1),
    offer<mse_loss>("mse_loss", 1),
};

} // namespace
} // namespace zoo
