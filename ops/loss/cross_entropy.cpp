#include "base/core/dtype_table.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/elementwise/binary.hpp"
#include "ops/norm/exponentials.hpp"

#include <algorithm>

namespace gradcheck::cross_entropy_op {
namespace {

/// A block of rows: the softmax of its logits, and the distribution q that it should match.
class Block {
  public:
    Block(const Call& call, const Array& logits, const Array& target)
        : softmax(logits), logits_(logits), classes_(logits.size(1)),
          smoothing_(call.attr("label_smoothing").number()),
          ignored_(is_equal(target, static_cast<double>(call.attr("ignore_index").integer()))) {
        for (const Index label : target.indices()) {
            const bool counts = label != call.attr("ignore_index").integer();
            picks_.push_back(counts ? std::ssize(picks_) * classes_ + label : -1);
        }
    }

    /// <q, f(a)> for each row, with f applied only to the elements that q needs.
    template <class Function> [[nodiscard]] Array under_target(const Array& a, Function f) const {
        const Array picked = f(reshape(take(reshape(a, {a.size()}), 0, picks_), ignored_.shape()));
        return smoothing_ == 0 ? picked
                               : saved(picked * (1 - constant(a, smoothing_))) +
                                     saved(mean(f(a), {1}) * smoothing_);
    }

    /// The distribution q.
    [[nodiscard]] Array target() const {
        std::vector<double> hot(logits_.size());
        for (const Index pick : picks_) {
            if (pick >= 0) {
                hot[pick] = 1;
            }
        }
        const Array one_hot = exact(logits_, logits_.shape(), hot);
        return smoothing_ == 0 ? one_hot
                               : one_hot * (1 - constant(logits_, smoothing_)) +
                                     constant(logits_, smoothing_) / static_cast<double>(classes_);
    }

    /// g (p - q). A kernel may form g q first, and find g again as its sum.
    [[nodiscard]] Array gradient(const Array& g, const Array& p, const Array& q) const {
        if (smoothing_ == 0) {
            return g * (p - q);
        }
        const Array weighted = saved(g * q);
        return p * either(broadcast_to(g, ignored_.shape()), {[&] { return sum(weighted, {1}); }}) -
               weighted;
    }

    [[nodiscard]] Array unless_ignored(const Array& a) const { return where(ignored_, {}, a); }

    Exponentials softmax;

  private:
    Array logits_;
    Index classes_;
    double smoothing_;
    Array ignored_;
    std::vector<Index> picks_;
};

class CrossEntropy : public Op {
  public:
    CrossEntropy()
        : Op({"cross_entropy",
              "loss",
              "`-log_softmax(logits)` `[N, C]` at the classes in `target` `[N]`, reduced. A mean "
              "is over the rows that are not ignored.",
              {{"logits"}, {"target", Port::Type::integer}},
              {reduction_attribute(),
               {"ignore_index", Attribute::Type::integer, -100, "A target that adds no loss."},
               {"label_smoothing", Attribute::Type::number, 0.0,
                "The share of the target that is spread evenly over the classes."}}}) {}

    void resolve(Call& call) const override {
        require_rank(call, "logits", 2, 2);
        const Shape& logits = call.shape("logits");
        require_shape(call, "target", {logits[0]});
        number_within(call, "label_smoothing", 0, 1);
        call.inputs[1].domain = {0, static_cast<double>(logits[1]),
                                 call.attr("ignore_index").integer()};
        add_output(call, reduction(call) == "none" ? Shape{logits[0]} : Shape{});
    }

    [[nodiscard]] Shape pieces(const Call& call) const override { return call.shape("target"); }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Index rows = call.shape("logits")[0];
        const Index classes = call.shape("logits")[1];
        const auto counts = [&](Index row) {
            return terms.read_index(1, row) != call.attr("ignore_index").integer();
        };
        if (!counts(piece[0])) {
            return;
        }
        std::vector<Real> logits;
        for (Index c = 0; c < classes; ++c) {
            logits.push_back(terms.read(0, piece[0] * classes + c));
        }
        const std::vector<Real> log_p = log_softmax(logits);
        const Real smoothing = call.attr("label_smoothing").number();
        Real loss = (smoothing - 1) * log_p[terms.read_index(1, piece[0])];
        for (Index c = 0; c < classes && smoothing.rounded() > 0; ++c) {
            loss += -smoothing / static_cast<double>(classes) * log_p[c];
        }
        double divisor = reduction(call) == "mean" ? 0 : 1;
        for (Index row = 0; row < rows && reduction(call) == "mean"; ++row) {
            divisor += counts(row) ? 1 : 0;
        }
        terms.add(0, reduction(call) == "none" ? piece[0] : 0, loss / divisor);
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return {input.position / call.shape("logits")[1]};
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return unravel(position, call.outputs[0].shape);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Arrays losses = by_rows({in["logits"], column(in["target"])}, [&](const Arrays& x) {
            const Block block(call, x[0], x[1]);
            const auto log_p = [&](const Array& logits) {
                const Array all = block.softmax.log_probabilities(logits);
                return reduction(call) == "none" ? saved_result(call, all) : saved(all);
            };
            return Arrays{block.unless_ignored(-block.under_target(x[0], log_p))};
        });
        return {reduced(call, in, losses[0])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const auto gradient = [count = counted_rows(call, in), g = gy[0]](const Call& own,
                                                                          const Arrays& x) {
            const Block block(own, x[0], x[1]);
            const Array p = block.softmax.probabilities_from_logarithms();
            const Array q = block.target();
            const Array plain = block.gradient(x[2], p, q);
            const auto from_forward = [&] {
                return reduction(own) == "mean" ? g * saved((p - q) / count) : x[2] * saved(p - q);
            };
            return block.unless_ignored(may_save_gradient(own) ? either(plain, {from_forward})
                                                               : plain);
        };
        const Arrays operands{in["logits"], column(in["target"]), spread(call, in, gy[0])};
        return {call, {{"logits", by_rows_when_read(call, operands, gradient)}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        const Arrays results =
            by_rows({in["logits"], column(in["target"]), spread(call, in, gy[0]), v["logits"]},
                    [&](const Arrays& x) {
                        const Block block(call, x[0], x[1]);
                        const Array p = block.softmax.probabilities_from_logarithms();
                        const Array along = dot(x[3], p, {1});
                        return Arrays{block.unless_ignored(softmax_product(p, x[3]) * x[2]),
                                      block.unless_ignored(block.under_target(
                                          x[3], [&](const Array& a) { return saved(along - a); }))};
                    });
        return {{call, {{"logits", results[0]}}}, {reduced(call, in, results[1])}};
    }

  private:
    static const std::string& reduction(const Call& call) { return call.attr("reduction").word(); }

    static Array column(const Array& a) { return reshape(a, {a.size(), 1}); }

    static double counted_rows(const Call& call, const Named& in) {
        const std::vector<Index> target = in["target"].indices();
        return static_cast<double>(
            std::ssize(target) -
            std::count(target.begin(), target.end(), call.attr("ignore_index").integer()));
    }

    /// What is all but the result may be stored, unless the result is asked for in more bits.
    static Array saved_result(const Call& call, const Array& a) {
        return is_wider(call.outputs[0].dtype, call.dtype) ? a : saved(a);
    }

    static Array reduced(const Call& call, const Named& in, const Array& losses) {
        const Array total = reduction(call) == "none" ? losses : sum(saved(losses), {0});
        return reshape(
            reduction(call) == "mean" ? saved_result(call, total) / counted_rows(call, in) : total,
            call.outputs[0].shape);
    }

    static Array spread(const Call& call, const Named& in, const Array& gy) {
        return column(reduction(call) == "mean" ? saved(gy / counted_rows(call, in)) : gy);
    }
};

void recipe(Sketch& sketch) {
    const Shape shape = sketch.sizes(2, 1);
    const double smoothing = sketch.one_of({0.0, 0.1, 0.5, 1.0});
    // With smoothing, a masked class makes the loss infinite.
    sketch.input("logits", shape,
                 Values{.score_axis = smoothing == 0 ? std::optional<std::size_t>(1) : std::nullopt,
                        .exponent = true});
    sketch.input("target", {shape[0]});
    sketch.attribute("label_smoothing", smoothing);
    sketch.attribute("ignore_index", sketch.one_of({-100, -1, shape[1] > 2 ? 0 : -100}));
}

const Catalogued<CrossEntropy> entry(recipe);

} // namespace
} // namespace gradcheck::cross_entropy_op
