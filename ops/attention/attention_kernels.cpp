#include "ops/attention/attention_kernels.hpp"

#include "base/array/shadow.hpp"
#include "base/core/rounding.hpp"
#include "ops/attention/bands.hpp"
#include "ops/norm/exponentials.hpp"

namespace gradcheck {
namespace {

Bands bands_of(const Call& call) {
    const Shape scores = attention_scores_shape(call);
    const Index groups = call.shape("k")[1];
    return {groups > 0 ? scores[1] / groups : 0, scores[2], scores[3], call.attr("causal").flag(),
            call.attrs.contains("alignment") ? scores[3] - scores[2] : 0};
}

/// One matrix for each batch entry and key head; the query heads that share it are stacked rows.
class Heads {
  public:
    Heads(const Call& call, const Named& in)
        : bands(bands_of(call)), visible(bands.visible(in["q"])), call_(&call),
          scores_(attention_scores_shape(call)) {
        const Index groups = call.shape("k")[1];
        count_ = scores_[0] * groups;
        rows_ = groups > 0 ? scores_[1] / groups * scores_[2] : 0;
        operands = {queries(in["q"]), keys(in["k"]), keys(in["v"]), mask(in["mask"])};
    }

    [[nodiscard]] Array queries(const Array& a) const {
        return a ? reshape(a, {count_, rows_, a.size(3)}) : a;
    }
    [[nodiscard]] Array keys(const Array& a) const {
        return a ? reshape(a, {count_, scores_[3], a.size(3)}) : a;
    }
    [[nodiscard]] Array mask(const Array& a) const { return queries(broadcast_to(a, scores_)); }

    /// From the gradients of q, k, v and the scores.
    [[nodiscard]] Named gradients(const Arrays& found) const {
        const Call& call = *call_;
        return {call,
                {{"q", reshape(found[0], call.shape("q"))},
                 {"k", reshape(found[1], call.shape("k"))},
                 {"v", reshape(found[2], call.shape("v"))},
                 {"mask",
                  found[3] ? sum_to(reshape(found[3], scores_), call.shape("mask")) : Array()}}};
    }

    Bands bands;
    Banded visible;
    Arrays operands; ///< q, k, v and the mask.

  private:
    const Call* call_;
    Shape scores_;
    Index count_;
    Index rows_;
};

/// A block of heads, with their probabilities.
class Block {
  public:
    Block(const Call& call, const Heads& heads, const Arrays& x)
        : bands(heads.bands), q(x[0]), k(x[1]), v(x[2]), call_(&call),
          scale_(call.attr("scale").number()) {
        p = bands.by_queries(
            {scores(q, k), bands.cut(x[3]), heads.visible},
            [this](const Arrays& row) { return Arrays{probabilities(row[0], row[1], row[2])}; })[0];
    }

    /// A kernel may scale the queries first, and round them.
    [[nodiscard]] Banded scores(const Array& queries, const Array& keys) const {
        return bands.outer(saved(times_scale(queries)), keys);
    }

    /// Through the scores, from their gradient `ds`.
    [[nodiscard]] Array to_queries(const Banded& ds, const Array& keys) const {
        return call_->wants("q") ? bands.times(ds, saved(times_scale(keys))) : Array();
    }

    [[nodiscard]] Array to_keys(const Banded& ds, const Array& queries) const {
        return call_->wants("k") ? bands.transposed_times(ds, saved(times_scale(queries)))
                                 : Array();
    }

    [[nodiscard]] Array to_values(const Banded& weights, const Array& g) const {
        return call_->wants("v") ? bands.transposed_times(weights, g) : Array();
    }

    [[nodiscard]] Array to_mask(const Banded& ds) const {
        return call_->wants("mask") ? bands.whole(ds) : Array();
    }

    /// p (dp - <dp, p>). Flash attention finds <dp, p> as <g, y>, from the stored output.
    [[nodiscard]] Banded score_gradient(const Array& g, const Banded& dp) {
        const bool coarse = budgets_saved_values(g);
        const Array from_output = either(
            zeros(g, {g.size(0), g.size(1), 1}),
            {[&] { return dot(g, coarse ? stored(error_free(output())) : saved(output()), {2}); }});
        return bands.by_queries({p, dp, bands.cut(from_output)}, [coarse](const Arrays& row) {
            const Array kept = saved(row[1]);
            const Array weights = coarse ? stored(error_free(row[0])) : row[0];
            Array offset = either(dot(kept, weights, {1}), {[&] { return row[2]; }});
            if (coarse) {
                // However the scores were rounded, p adds up to 1 until it is stored. So their
                // errors reach the mean of dp only through its deviations from that mean.
                const Array nothing = dot(error_free(kept) - error_free(offset), row[0], {1});
                offset = either(error_free(offset), {[&] { return offset + nothing; }});
            }
            return Arrays{saved(either(row[0] * (kept - offset),
                                       {[&] { return row[0] * kept - row[0] * offset; }}))};
        })[0];
    }

    const Array& output() {
        output_ = output_ ? output_ : bands.times(p, v);
        return output_;
    }

    /// Of q, k, v and the scores.
    [[nodiscard]] Arrays gradients(const Array& g) {
        const Banded ds = score_gradient(g, bands.outer(g, v));
        return {to_queries(ds, k), to_keys(ds, q), to_values(p, g), to_mask(ds)};
    }

    Bands bands;
    Array q;
    Array k;
    Array v;
    Banded p;

  private:
    [[nodiscard]] Array times_scale(const Array& a) const {
        const bool exactly = std::abs(scale_) == binade(scale_);
        return !a ? a : exactly ? scaled(a, constant(a, scale_)) : a * scale_;
    }

    [[nodiscard]] Array probabilities(const Array& products, const Array& mask,
                                      const Array& causal) const {
        const Array hidden = constant(products, -infinity);
        Array s = saved(products);
        if (mask) {
            s = call_->inputs[3].dtype == DType::boolean ? where(mask, s, hidden) : s + mask;
        }
        s = causal ? where(causal, s, hidden) : s;
        const Array weights = saved(Exponentials(s).probabilities());
        // A query that sees no key gets zeros.
        return mask || bands.hides_all_keys() ? where(is_equal(max(s, 1), -infinity), {}, weights)
                                              : weights;
    }

    const Call* call_;
    double scale_;
    Array output_;
};

} // namespace

Shape attention_scores_shape(const Call& call) {
    Shape shape = call.shape("q");
    shape[3] = call.shape("k")[2];
    return shape;
}

Array attention_forward(const Call& call, const Named& in) {
    const Heads heads(call, in);
    const Arrays y = by_rows(
        heads.operands, [&](const Arrays& x) { return Arrays{Block(call, heads, x).output()}; });
    return reshape(y[0], call.outputs[0].shape);
}

Named attention_backward(const Call& call, const Named& in, const Array& gy) {
    Heads heads(call, in);
    heads.operands.push_back(heads.queries(gy));
    return heads.gradients(by_rows(
        heads.operands, [&](const Arrays& x) { return Block(call, heads, x).gradients(x[4]); }));
}

FirstOrder attention_both_passes(const Call& call, const Named& in, const Array& gy) {
    Heads heads(call, in);
    heads.operands.push_back(heads.queries(gy));
    const Arrays results = by_rows(heads.operands, [&](const Arrays& x) {
        Block block(call, heads, x);
        Arrays found = block.gradients(x[4]);
        found.push_back(block.output());
        return found;
    });
    return {{reshape(results[4], call.outputs[0].shape)}, heads.gradients(results)};
}

SecondOrder attention_double_backward(const Call& call, const Named& in, const Array& gy,
                                      const Named& v) {
    Heads heads(call, in);
    heads.operands.insert(heads.operands.end(),
                          {heads.queries(gy), heads.queries(v["q"]), heads.keys(v["k"]),
                           heads.keys(v["v"]), heads.mask(v["mask"])});
    // A name that ends in _t is a derivative along the directions.
    const Arrays results = by_rows(heads.operands, [&](const Arrays& x) {
        Block block(call, heads, x);
        const Array& g = x[4];
        const Array& q_t = x[5];
        const Array& k_t = x[6];
        const Array& v_t = x[7];
        const Index keys = block.k.size(1);
        const Bands& bands = block.bands;
        const Banded dp = bands.outer(g, block.v);
        const Banded ds = block.score_gradient(g, dp);
        const std::vector<Banded> moved = bands.by_queries(
            {block.p, dp, bands.outer(g, v_t), block.scores(q_t, block.k),
             block.scores(block.q, k_t), bands.cut(x[8])},
            [depth = block.q.size(2)](const Arrays& row) {
                const Array& p = row[0];
                const Array s_t = saved(add_to_product(row[3], row[4], depth) + row[5]);
                const Array through_p = s_t ? softmax_second_order(p, saved(row[1]), s_t) : Array();
                return Arrays{saved(softmax_product(p, s_t)),
                              saved(through_p + softmax_product(p, saved(row[2])))};
            });
        const Banded& p_t = moved[0];
        const Banded& ds_t = moved[1];
        return Arrays{
            add_to_product(block.to_queries(ds_t, block.k), block.to_queries(ds, k_t), keys),
            add_to_product(block.to_keys(ds_t, block.q), block.to_keys(ds, q_t), g.size(1)),
            block.to_values(p_t, g), block.to_mask(ds_t),
            add_to_product(bands.times(p_t, block.v), bands.times(block.p, v_t), keys)};
    });
    return {heads.gradients(results), {reshape(results[4], call.outputs[0].shape)}};
}

} // namespace gradcheck
