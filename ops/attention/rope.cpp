#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"

#include <gradcheck/rules.hpp>

namespace gradcheck::rope_op {
namespace {

/// For the kernels: x as [batch, T, 2, D/2] or [batch, T, D/2, 2], a pair lying along one axis.
class Pairs {
  public:
    explicit Pairs(const Call& call)
        : shape_(call.shape("x")), table_(call.shape("cos")),
          axis_(call.attr("interleaved").flag() ? 3 : 2) {
        angles_ = {1, table_[0], table_[1]};
        angles_.insert(angles_.begin() + axis_, 1);
        pairs_ = angles_;
        pairs_[0] = element_count(std::span(shape_).first(shape_.size() - 2));
        pairs_[axis_] = 2;
    }

    /// a cos + quarter_turn(a) sin.
    [[nodiscard]] Array rotate(const Array& a, const Array& cos, const Array& sin) const {
        const Array pairs = reshape(a, pairs_);
        return reshape(add_to_product(pairs * reshape(cos, angles_),
                                      quarter_turn(pairs) * reshape(sin, angles_), 1),
                       shape_);
    }

    /// The gradients of <g, rotate(a, cos, sin)>.
    [[nodiscard]] Named gradients(const Call& call, const Array& g, const Array& a,
                                  const Array& cos, const Array& sin) const {
        const auto total = [&](const Array& factor) {
            const Array terms = saved(reshape(g, pairs_) * factor);
            // Each member of a pair may have a sum of its own, stored before the two are added.
            return reshape(either(sum_to(terms, angles_),
                                  {[&] { return sum(saved(sum(terms, {0})), {axis_}); }}),
                           table_);
        };
        const Array pairs = reshape(a, pairs_);
        return {call,
                {{"x", rotate(g, cos, -sin)},
                 {"cos", call.wants("cos") ? total(pairs) : Array()},
                 {"sin", call.wants("sin") ? total(quarter_turn(pairs)) : Array()}}};
    }

  private:
    [[nodiscard]] Array quarter_turn(const Array& pairs) const {
        return pairs ? concat({-slice(pairs, axis_, 1, 1), slice(pairs, axis_, 0, 1)}, axis_)
                     : pairs;
    }

    Shape shape_;
    Shape table_;
    Index axis_;
    Shape angles_;
    Shape pairs_;
};

class Rope : public Op {
  public:
    Rope()
        : Op({"rope",
              "attention",
              "Rotary position embedding: turns each pair `(a, b)` of `x` `[..., T, D]` into `(a "
              "cos - b sin, b cos + a sin)`. `cos` and `sin` are `[T, D/2]`.",
              {{"x"}, {"cos"}, {"sin"}},
              {{"interleaved", Attribute::Type::flag, false,
                "Neighbours pair up, instead of the two halves."}},
              true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 2);
        const Shape& x = call.shape("x");
        if (x.back() % 2 != 0) {
            refuse_shape(call, "x", "an even last axis");
        }
        require_shape(call, "cos", {x.rbegin()[1], x.back() / 2});
        require_shape(call, "sin", call.shape("cos"));
        add_output(call, x);
    }

    /// A position, a pair, and a sequence of the batch.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        const Shape& x = call.shape("x");
        return {x.rbegin()[1], x.back() / 2, element_count(std::span(x).first(x.size() - 2))};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Shape& table = call.shape("cos");
        const bool interleaved = call.attr("interleaved").flag();
        const Index first =
            (piece[2] * table[0] + piece[0]) * 2 * table[1] + piece[1] * (interleaved ? 2 : 1);
        const Index second = first + (interleaved ? 1 : table[1]);
        const Real cos = terms.read(1, ravel(piece, table));
        const Real sin = terms.read(2, ravel(piece, table));
        terms.add(0, first, terms.read(0, first) * cos - terms.read(0, second) * sin);
        terms.add(0, second, terms.read(0, second) * cos + terms.read(0, first) * sin);
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return input.input == 0 ? writers(call, 0, input.position)
                                : unravel(input.position, call.shape("cos"));
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        const Index row = position / call.shape("x").back();
        return {row % call.shape("cos")[0], any_piece, row / call.shape("cos")[0]};
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {Pairs(call).rotate(in["x"], in["cos"], in["sin"])};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return Pairs(call).gradients(call, gy[0], in["x"], in["cos"], in["sin"]);
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        const Pairs pairs(call);
        return {pairs.gradients(call, gy[0], v["x"], v["cos"], v["sin"]),
                {add_to_product(pairs.rotate(v["x"], in["cos"], in["sin"]),
                                pairs.rotate(in["x"], v["cos"], v["sin"]), 2)}};
    }
};

void recipe(Sketch& sketch) {
    const Shape batch = sketch.sizes(sketch.one_of({2, 0, 1, 3}));
    const Shape table = sketch.sizes(2, 1);
    sketch.input("x", joined(batch, {table[0], 2 * table[1]}));
    sketch.input("cos", table, Values{.least = -1, .most = 1});
    sketch.input("sin", table, Values{.least = -1, .most = 1});
}

const Catalogued<Rope> entry(recipe);

} // namespace
} // namespace gradcheck::rope_op
