#include "base/core/rounding.hpp"
#include "ops/attention/attention_kernels.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/lanes.hpp"
#include "ops/common/limits.hpp"
#include "ops/common/sketching.hpp"
#include "ops/norm/exponentials.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

namespace gradcheck::attention_op {
namespace {

class Attention : public Op {
  public:
    Attention()
        : Op({"attention",
              "attention",
              "`softmax(scale * q k^T + mask) v` for `q` `[B, H, T, D]`, `k` `[B, G, S, D]` and "
              "`v` `[B, G, S, E]`, where G divides H. "
              "`mask` broadcasts to `[B, H, T, S]`, and is bool (true keeps) or added. A query "
              "that sees no key gives zeros.",
              {{"q"}, {"k"}, {"v"}, {"mask", Port::Type::floating_or_boolean, true}},
              {{"causal", Attribute::Type::flag, false, "Query i sees keys 0 to i."},
               {"scale", Attribute::Type::number, {}, "`1 / sqrt(D)` if unset."},
               {"alignment",
                Attribute::Type::word,
                "top_left",
                "Of the `causal` mask. At `bottom_right`, as in flash-attn, query i sees keys 0 to "
                "i + S - T.",
                false,
                {"top_left", "bottom_right"}}},
              false,
              true}) {}

    void resolve(Call& call) const override {
        for (const char* input : {"q", "k", "v"}) {
            require_rank(call, input, 4, 4);
        }
        const Shape& q = call.shape("q");
        const Shape& k = call.shape("k");
        require_shape(call, "k", {q[0], k[1], k[2], q[3]});
        require_shape(call, "v", {q[0], k[1], k[2], call.shape("v")[3]});
        if (k[1] == 0 ? q[1] != 0 : q[1] % k[1] != 0) {
            refuse_shape(call, "k",
                         fmt::format("a number of heads that divides the {} of q", q[1]));
        }
        if (call.has("mask")) {
            require_rank(call, "mask", 0, 4);
            const Shape scores = attention_scores_shape(call);
            const Shape& mask = call.shape("mask");
            if (!std::equal(mask.rbegin(), mask.rend(), scores.rbegin(),
                            [](Index own, Index full) { return own == 1 || own == full; })) {
                refuse_shape(call, "mask", "a shape that broadcasts to " + to_string(scores));
            }
        }
        if (call.attr("scale").is_null()) {
            call.attrs["scale"] = 1 / std::sqrt(static_cast<double>(std::max<Index>(q[3], 1)));
        }
        number_within(call, "scale", -largest_number);
        // A kernel that knows of no alignment is told of none, unless it changes the result.
        if (call.attr("alignment").word() == "top_left" || !call.attr("causal").flag() ||
            q[2] == k[2]) {
            call.attrs.erase("alignment");
        }
        add_output(call, {q[0], q[1], q[2], call.shape("v")[3]});
    }

    /// One query.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        return {call.shape("q").begin(), call.shape("q").end() - 1};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Shape& k = call.shape("k");
        const Index width = call.shape("v")[3];
        const Index query = ravel(piece, pieces(call));
        const Index first_key = (piece[0] * k[1] + piece[1] / (call.shape("q")[1] / k[1])) * k[2];
        const bool is_bool = call.has("mask") && call.inputs[3].dtype == DType::boolean;
        std::vector<Index> seen;
        std::vector<Real> scores;
        const Index last =
            call.attrs.contains("alignment") ? k[2] - call.shape("q")[2] + piece[2] : piece[2];
        for (Index key = 0; key < k[2] && (key <= last || !call.attr("causal").flag()); ++key) {
            const Real mask =
                call.has("mask")
                    ? terms.read(3, broadcast_source({piece[0], piece[1], piece[2], key},
                                                     call.shape("mask")))
                    : 0;
            if (mask.rounded() == (is_bool ? 0 : -infinity)) {
                continue;
            }
            Real product;
            for (Index d = 0; d < k[3]; ++d) {
                product +=
                    terms.read(0, query * k[3] + d) * terms.read(1, (first_key + key) * k[3] + d);
            }
            seen.push_back(first_key + key);
            scores.push_back(product * call.attr("scale").number() + (is_bool ? 0 : mask));
        }
        const std::vector<Real> log_p = log_softmax(scores);
        for (std::size_t j = 0; j < seen.size(); ++j) {
            const Real p = exp(log_p[j]);
            for (Index e = 0; e < width; ++e) {
                terms.add(0, query * width + e, p * terms.read(2, seen[j] * width + e));
            }
        }
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Shape& shape = call.inputs[input.input].shape;
        Shape piece = broadcast_targets(input.position, shape, 4);
        piece.resize(input.input == 0 || input.input == 3 ? 3
                     : shape[1] == call.shape("q")[1]     ? 2
                                                          : 1);
        return piece;
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return unravel(position / call.shape("v")[3], pieces(call));
    }

    [[nodiscard]] double scratch_elements(const Call& call) const override {
        double scores = 2; // Arrays of their size: the probabilities, and a derivative of them.
        for (const Index size : attention_scores_shape(call)) {
            scores *= static_cast<double>(size);
        }
        return scores;
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {attention_forward(call, in)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return attention_backward(call, in, gy[0]);
    }

    [[nodiscard]] std::optional<FirstOrder> both_passes(const Call& call, const Named& in,
                                                        const Arrays& gy) const override {
        return attention_both_passes(call, in, gy[0]);
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        return attention_double_backward(call, in, gy[0], v);
    }
};

void recipe(Sketch& sketch) {
    const Index batch = sketch.size();
    const Index groups = sketch.size(1);
    const Index heads = groups * sketch.one_of({1, 2, 3});
    const Index keys = sketch.size(1);
    const Index queries = sketch.choice(4) == 3 ? keys : sketch.size(1);
    const Index depth = sketch.size(1);
    const bool causal = sketch.flag();
    // Scores are products, so larger factors would leave the softmax nothing but rounding.
    const Values factor{.least = -100, .most = 100};
    sketch.input("q", {batch, heads, queries, depth}, factor);
    sketch.input("k", {batch, groups, keys, depth}, factor);
    sketch.input("v", {batch, groups, keys, sketch.flag() ? sketch.size(1) : depth});
    const Shape mask = joined(broadcastable(sketch, {batch, heads, queries}), {keys});
    sketch.input("mask", mask, Values{.score_axis = mask.size() - 1, .first_score_stays = causal});
    sketch.attribute("causal", causal);
    sketch.attribute("scale", sketch.one_of<Value>({{}, 0.3, 1.0, 2.0}));
}

const Catalogued<Attention> entry(recipe);

} // namespace
} // namespace gradcheck::attention_op
