#include "kit.hpp"

#include <numbers>

namespace zoo {
namespace {

Acc exponential(Acc x) {
    return is("by_exp2") ? std::exp2(x * std::numbers::log2e_v<Acc>) : std::exp(x);
}

/// A row's largest value, and the sum of exp(x - top).
struct Normaliser {
    Acc top = -infinity;
    Acc total = 0;

    [[nodiscard]] Acc probability(Acc x) const { return exponential(x - top) / total; }
    [[nodiscard]] Acc log_probability(Acc x) const { return x - top - std::log(total); }

    /// Takes in one more tile, and returns the factor by which earlier terms shrink.
    Acc absorb(const Buffer& row, Int begin, Int end) {
        const Acc next = std::max(top, *std::max_element(row.begin() + begin, row.begin() + end));
        const bool masked = std::all_of(row.begin() + begin, row.begin() + end,
                                        [](Acc x) { return x == -infinity; });
        if (masked && next == -infinity && !is("masked_first_tile")) {
            return 1;
        }
        const Acc shrink = exponential(top - next);
        total *= is("sum_not_rescaled") ? 1 : shrink;
        top = next;
        for (Int i = begin; i < end; ++i) {
            total += exponential(row[i] - top);
        }
        return shrink;
    }
};

constexpr Int tile = 16;

Normaliser normaliser(const Args& k, const Buffer& row) {
    const Int length = std::ssize(row);
    Normaliser n;
    if (is("online") || is("masked_first_tile") || is("sum_not_rescaled")) {
        for (Int begin = 0; begin < length; begin += tile) {
            n.absorb(row, begin, std::min(begin + tile, length));
        }
        return n;
    }
    for (const Acc value : row) {
        n.top = std::max(n.top, value);
    }
    if (is("max_not_subtracted") || (is("max_starts_at_zero") && n.top < 0)) {
        n.top = 0;
    }
    n.total = k.sum(length, [&](Int i) { return k.step(exponential(k.step(row[i] - n.top))); });
    if (is("tail_padded_with_zeros")) {
        n.total += static_cast<Acc>(-length & (tile - 1)) * exponential(-n.top);
    }
    return n;
}

Buffer lane_of(const View& view, const Lanes& at, Int lane) {
    Buffer row(at.length);
    for (Int i = 0; i < at.length; ++i) {
        row[i] = view[at(lane, i)];
    }
    return row;
}

void softmax(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Ints last{std::ssize(x.value.shape) - 1};
    const Lanes at(x.value.shape,
                   is("backward_on_last_axis") && k.pass == 1 ? last : k.integers("axis"));
    for (Int lane = 0; lane < at.count; ++lane) {
        Buffer p = lane_of(x.value, at, lane);
        const Normaliser n = normaliser(k, p);
        const bool from_output =
            is("saved_output") || is("backward_on_last_axis") || is("declared_eager");
        for (Int i = 0; i < at.length; ++i) {
            p[i] = from_output && k.pass > 0 ? y.value[at(lane, i)]
                                             : k.step(exponential(k.step(p[i] - n.top))) / n.total;
        }
        const Buffer g = lane_of(y.grad, at, lane);
        const Buffer v = lane_of(x.tangent, at, lane);
        const auto expect = [&](auto term) {
            return k.sum(at.length, [&](Int i) { return p[i] * term(i); });
        };
        const Acc mean_g = expect([&](Int i) { return g[i]; });
        const Acc mean_v = expect([&](Int i) { return v[i]; });
        const Acc covariance = expect([&](Int i) { return (g[i] - mean_g) * (v[i] - mean_v); });
        for (Int i = 0; i < at.length; ++i) {
            if (k.pass == 0) {
                y.value.set(at(lane, i), p[i]);
            } else if (k.pass == 1) {
                x.grad.set(at(lane, i), is("diagonal_jacobian")
                                            ? g[i] * p[i] * (1 - p[i])
                                            : p[i] * k.step(g[i] - k.step(mean_g)));
            } else {
                const Acc own = (g[i] - mean_g) * (v[i] - mean_v);
                x.grad2.set(at(lane, i),
                            p[i] * (is("covariance_term_missing") ? own : own - covariance));
                y.tangent.set(at(lane, i), p[i] * (v[i] - mean_v));
            }
        }
    }
}

void log_softmax(const Args& k) {
    const Operand x = k.in("x");
    const Operand y = k.out();
    const Lanes at(x.value.shape, k.integers("axis"));
    for (Int lane = 0; lane < at.count; ++lane) {
        const Buffer row = lane_of(x.value, at, lane);
        const Normaliser n = normaliser(k, row);
        const Acc total_g = k.add_up(lane_of(y.grad, at, lane));
        for (Int i = 0; i < at.length; ++i) {
            const Int place = at(lane, i);
            if (k.pass == 0) {
                y.value.set(place, is("log_of_softmax") ? std::log(n.probability(row[i]))
                                                        : n.log_probability(row[i]));
                continue;
            }
            Acc p = is("saved_output") ? std::exp(y.value[place]) : n.probability(row[i]);
            if (is("logsumexp_saved_in_storage_type")) {
                p = std::exp(row[i] - k.stored(n.top + std::log(n.total)));
            }
            x.grad.set(place, y.grad[place] - p * total_g);
        }
    }
}

void cross_entropy(const Args& k) {
    const Operand logits = k.in("logits");
    const View target = k.in("target").value;
    const Operand y = k.out();
    const Lanes at(logits.value.shape, {1});
    const bool each = k.word("reduction") == "none";
    const auto ignored = [&](Int row) { return target[row] == k.number("ignore_index"); };
    const auto counts = [&](Int row) {
        return Acc(!ignored(row) || is("mean_counts_ignored_rows"));
    };
    const Acc divisor = k.word("reduction") == "mean" ? k.sum(at.count, counts) : 1;
    const Acc smoothing =
        is("backward_without_smoothing") && k.pass == 1 ? 0 : k.number("label_smoothing");
    const Acc spread = smoothing / static_cast<Acc>(at.length);
    Buffer losses(at.count);
    for (Int row = 0; row < at.count; ++row) {
        const Buffer x = lane_of(logits.value, at, row);
        const Normaliser n = normaliser(k, x);
        const auto weight = [&](Int i) {
            return spread + (static_cast<Acc>(i) == target[row] ? 1 - smoothing : 0);
        };
        const auto term = [&](Int i) {
            return weight(i) == 0 ? 0 : -weight(i) * n.log_probability(x[i]);
        };
        losses[row] = ignored(row) ? 0 : k.sum(at.length, term);
        const Acc gy = is("upstream_ignored") ? 1 : y.grad[each ? row : 0];
        for (Int i = 0; i < at.length && k.pass == 1; ++i) {
            const bool skipped = ignored(row) && !is("ignored_rows_get_gradient");
            const Acc slope = skipped ? 0 : (n.probability(x[i]) - weight(i)) * gy / divisor;
            logits.grad.set(at(row, i), slope);
            if (is("gradient_written_over_logits")) {
                logits.value.set(at(row, i), slope);
            }
        }
    }
    if (k.pass == 0) {
        y.value.assign(each ? losses : Buffer{k.add_up(losses) / divisor});
    }
}

/// One query of one head, and the keys that it sees.
struct Query {
    const Args& k;
    const Operand& q;
    const Operand& keys;
    const Operand& v;
    Int row = 0;
    Int first_key = 0;
    Buffer scores;
};

bool tiled() {
    return is("flash") || is("flash_with_max_and_sum") || is("flash_logsumexp_of_masked_row") ||
           is("masked_first_tile");
}

/// Tiled kernels feed 16-bit probabilities to the second product.
void attend(const Query& query, const View& y) {
    const auto& [k, q, keys, v, row, first_key, scores] = query;
    const Int length = std::ssize(scores);
    const Int width = y.shape[3];
    Normaliser n;
    Buffer out(width);
    const Int step = tiled() ? tile : length;
    for (Int begin = 0; begin < length; begin += step) {
        const Int end = std::min(begin + step, length);
        const Acc shrink = n.absorb(scores, begin, end);
        for (Int e = 0; e < width && n.total != 0; ++e) {
            out[e] = out[e] * shrink + k.sum(end - begin, [&](Int s) {
                const Acc p = exponential(scores[begin + s] - n.top);
                return (tiled() ? k.stored(p) : p) * v.value[(first_key + begin + s) * width + e];
            });
        }
    }
    for (Int e = 0; e < width; ++e) {
        y.set(row * width + e, n.total == 0 ? 0 : out[e] / n.total);
    }
}

/// Adds to the gradient of v, and returns that of the scores.
Buffer attend_backward(const Query& query, const Operand& y, Buffer& gv) {
    const auto& [k, q, keys, v, row, first_key, scores] = query;
    const Int length = std::ssize(scores);
    const Int width = y.value.shape[3];
    Normaliser n;
    if (length > 0) {
        n.absorb(scores, 0, length);
    }
    const bool from_logsumexp = is("flash") || is("flash_logsumexp_of_masked_row");
    Buffer p(length);
    Buffer gp(length);
    for (Int s = 0; s < length && n.total != 0; ++s) {
        p[s] = from_logsumexp ? exponential(scores[s] - (n.top + std::log(n.total)))
                              : n.probability(scores[s]);
        for (Int e = 0; e < width; ++e) {
            gp[s] += y.grad[row * width + e] * v.value[(first_key + s) * width + e];
            gv[(first_key + s) * width + e] +=
                (tiled() ? k.stored(p[s]) : p[s]) * y.grad[row * width + e];
        }
    }
    const Acc delta =
        tiled() ? k.sum(width,
                        [&](Int e) { return y.grad[row * width + e] * y.value[row * width + e]; })
                : k.sum(length, [&](Int s) { return p[s] * gp[s]; });
    for (Int s = 0; s < length; ++s) {
        gp[s] = tiled() ? k.stored(p[s] * (gp[s] - delta)) : p[s] * (gp[s] - delta);
    }
    return gp;
}

void attention(const Args& k) {
    const Operand q = k.in("q");
    const Operand keys = k.in("k");
    const Operand v = k.in("v");
    const Operand mask = k.in("mask");
    const Operand y = k.out();
    const Ints& shape = q.value.shape;
    const Int heads = shape[1], queries = shape[2], depth = shape[3];
    const Int groups = keys.value.shape[1], length = keys.value.shape[2];
    const Ints full{shape[0], heads, queries, length};
    const Acc scale =
        gc_attribute(k.call, "scale")->count > 0 ? k.number("scale") : 1 / std::sqrt(Acc(depth));
    const Int lead = gc_attribute(k.call, "alignment") != nullptr ? length - queries
                     : is("causal_from_the_end") ? std::max<Int>(length - queries, 0)
                                                 : 0;
    const bool causal = k.integer("causal") != 0;
    Buffer gq(q.value.size), gk(keys.value.size), gv(v.value.size), gm(mask.value.size);
    for (Int row = 0; row < shape[0] * heads * queries; ++row) {
        const Int head = row / queries % heads;
        const Int group =
            is("heads_grouped_by_remainder") ? head % groups : head / (heads / groups);
        Query query{
            k, q, keys, v, row, (row / queries / heads * groups + group) * length, Buffer(length)};
        const auto key = [&](Int s, Int d) { return (query.first_key + s) * depth + d; };
        for (Int s = 0; s < length; ++s) {
            Acc score = scale * k.sum(depth, [&](Int d) {
                return q.value[row * depth + d] * keys.value[key(s, d)];
            });
            if (mask.value) {
                const Acc entry = mask.value[mask.value.source(row * length + s, full)];
                score += mask.value.type.code != kDLBool ? entry : (entry != 0 ? 0 : -infinity);
            }
            query.scores[s] = causal && s > row % queries + lead ? -infinity : score;
        }
        if (k.pass == 0) {
            attend(query, y.value);
            continue;
        }
        if (is("grouped_heads_overwrite") && row % queries == 0) {
            std::fill_n(gk.begin() + key(0, 0), length * depth, 0);
        }
        const Buffer gs = attend_backward(query, y, gv);
        for (Int s = 0; s < length; ++s) {
            if (mask.grad) {
                gm[mask.value.source(row * length + s, full)] += gs[s];
            }
            for (Int d = 0; d < depth; ++d) {
                gq[row * depth + d] += gs[s] * keys.value[key(s, d)] * scale;
                gk[key(s, d)] +=
                    gs[s] * q.value[row * depth + d] * (is("key_gradient_unscaled") ? 1 : scale);
            }
        }
    }
    if (k.pass == 1) {
        q.grad.assign(gq);
        keys.grad.assign(gk);
        v.grad.assign(gv);
        mask.grad.assign(gm);
    }
}

[[maybe_unused]] const bool offered[] = {
    offer<softmax>("softmax", 2),
    offer<log_softmax>("log_softmax", 1),
    offer<cross_entropy>("cross_entropy", 1),
    offer<attention>("attention", 1),
};

} // namespace
} // namespace zoo
