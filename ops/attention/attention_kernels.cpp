#include "ops/attention/attention_kernels.hpp"

#include "core/rounding.hpp"
#include "ops/norm/exponentials.hpp"

namespace gradcheck {
namespace {

/// One matrix for each batch entry and key head; the query heads that share it are stacked rows.
class Heads {
  public:
    Heads(const Call& call, const Named& in) : call_(&call), scores_(attention_scores_shape(call)) {
        const Index groups = call.shape("k")[1];
        count_ = scores_[0] * groups;
        rows_ = groups > 0 ? scores_[1] / groups * scores_[2] : 0;
        operands = {queries(in["q"]), keys(in["k"]), keys(in["v"]), mask(in["mask"]),
                    causal(in["q"])};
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

    Arrays operands; ///< q, k, v, the mask and the causal mask.

  private:
    [[nodiscard]] Array causal(const Array& like) const {
        if (!call_->attr("causal").flag()) {
            return {};
        }
        std::vector<double> seen(rows_ * scores_[3]);
        for (Index row = 0; row < rows_; ++row) {
            std::fill_n(seen.begin() + row * scores_[3], std::min(row % scores_[2] + 1, scores_[3]),
                        1);
        }
        return exact(like, {1, rows_, scores_[3]}, seen);
    }

    const Call* call_;
    Shape scores_;
    Index count_;
    Index rows_;
};

/// Runs `body` on blocks of the rows of arrays [heads, rows, columns], so that they stay in cache.
Arrays by_queries(Arrays operands, const std::function<Arrays(const Arrays&)>& body) {
    const Shape shape = operands[0].shape();
    for (Array& operand : operands) {
        if (operand) {
            operand = reshape(broadcast_to(operand, {shape[0], shape[1], operand.size(2)}),
                              {shape[0] * shape[1], operand.size(2)});
        }
    }
    Arrays results = by_rows(operands, body);
    for (Array& result : results) {
        result = reshape(result, shape);
    }
    return results;
}

/// A block of heads, with their probabilities.
class Block {
  public:
    Block(const Call& call, const Arrays& x)
        : q(x[0]), k(x[1]), v(x[2]), call_(&call), scale_(call.attr("scale").number()) {
        p = by_queries({scores(q, k), x[3], x[4]}, [this](const Arrays& row) {
            return Arrays{probabilities(row[0], row[1], row[2])};
        })[0];
    }

    /// A kernel may scale the queries first, and round them.
    [[nodiscard]] Array scores(const Array& queries, const Array& keys) const {
        return matmul(saved(times_scale(queries)), keys, {.transpose_b = true});
    }

    /// Through the scores, from their gradient `ds`.
    [[nodiscard]] Array to_queries(const Array& ds, const Array& keys) const {
        return call_->wants("q") ? matmul(ds, saved(times_scale(keys))) : Array();
    }

    [[nodiscard]] Array to_keys(const Array& ds, const Array& queries) const {
        return call_->wants("k") ? matmul(ds, saved(times_scale(queries)), {.transpose_a = true})
                                 : Array();
    }

    [[nodiscard]] Array to_values(const Array& weights, const Array& g) const {
        return call_->wants("v") ? matmul(weights, g, {.transpose_a = true}) : Array();
    }

    [[nodiscard]] Array to_mask(const Array& ds) const {
        return call_->wants("mask") ? ds : Array();
    }

    /// p (dp - <dp, p>). Flash attention finds <dp, p> as <g, y>, from the stored output.
    [[nodiscard]] Array score_gradient(const Array& g, const Array& dp) const {
        const Array from_output = either(zeros(g, {g.size(0), g.size(1), 1}),
                                         {[&] { return dot(g, saved(matmul(p, v)), {2}); }});
        return by_queries({p, dp, from_output}, [](const Arrays& row) {
            const Array kept = saved(row[1]);
            const Array offset = either(dot(kept, row[0], {1}), {[&] { return row[2]; }});
            return Arrays{saved(either(row[0] * (kept - offset),
                                       {[&] { return row[0] * kept - row[0] * offset; }}))};
        })[0];
    }

    Array q;
    Array k;
    Array v;
    Array p;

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
        return mask ? where(is_equal(max(s, 1), -infinity), {}, weights) : weights;
    }

    const Call* call_;
    double scale_;
};

} // namespace

Shape attention_scores_shape(const Call& call) {
    Shape shape = call.shape("q");
    shape[3] = call.shape("k")[2];
    return shape;
}

Array attention_forward(const Call& call, const Named& in) {
    const Arrays y = by_rows(Heads(call, in).operands, [&](const Arrays& x) {
        const Block block(call, x);
        return Arrays{matmul(block.p, block.v)};
    });
    return reshape(y[0], call.outputs[0].shape);
}

Named attention_backward(const Call& call, const Named& in, const Array& gy) {
    Heads heads(call, in);
    heads.operands.push_back(heads.queries(gy));
    return heads.gradients(by_rows(heads.operands, [&](const Arrays& x) {
        const Block block(call, x);
        const Array& g = x[5];
        const Array ds = block.score_gradient(g, matmul(g, block.v, {.transpose_b = true}));
        return Arrays{block.to_queries(ds, block.k), block.to_keys(ds, block.q),
                      block.to_values(block.p, g), block.to_mask(ds)};
    }));
}

SecondOrder attention_double_backward(const Call& call, const Named& in, const Array& gy,
                                      const Named& v) {
    Heads heads(call, in);
    heads.operands.insert(heads.operands.end(),
                          {heads.queries(gy), heads.queries(v["q"]), heads.keys(v["k"]),
                           heads.keys(v["v"]), heads.mask(v["mask"])});
    // A name that ends in _t is a derivative along the directions.
    const Arrays results = by_rows(heads.operands, [&](const Arrays& x) {
        const Block block(call, x);
        const Array& g = x[5];
        const Array& q_t = x[6];
        const Array& k_t = x[7];
        const Array& v_t = x[8];
        const Index keys = block.k.size(1);
        const Array dp = matmul(g, block.v, {.transpose_b = true});
        const Array ds = block.score_gradient(g, dp);
        const Array s_t = add_to_product(block.scores(q_t, block.k), block.scores(block.q, k_t),
                                         block.q.size(2)) +
                          x[9];
        const Arrays moved = by_queries(
            {block.p, dp, s_t, matmul(g, v_t, {.transpose_b = true})}, [](const Arrays& row) {
                const Array& p = row[0];
                const Array scores_t = saved(row[2]);
                const Array through_p =
                    scores_t ? softmax_second_order(p, saved(row[1]), scores_t) : Array();
                return Arrays{saved(softmax_product(p, scores_t)),
                              saved(through_p + softmax_product(p, saved(row[3])))};
            });
        const Array& p_t = moved[0];
        const Array& ds_t = moved[1];
        return Arrays{
            add_to_product(block.to_queries(ds_t, block.k), block.to_queries(ds, k_t), keys),
            add_to_product(block.to_keys(ds_t, block.q), block.to_keys(ds, q_t), g.size(1)),
            block.to_values(p_t, g), block.to_mask(ds_t),
            add_to_product(matmul(p_t, block.v), matmul(block.p, v_t), keys)};
    });
    return {heads.gradients(results), {reshape(results[4], call.outputs[0].shape)}};
}

} // namespace gradcheck
