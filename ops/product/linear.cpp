#include "ops/common/catalogued.hpp"
#include "ops/product/product_op.hpp"

#include <algorithm>

namespace gradcheck::linear_op {
namespace {

class Linear : public ProductOp {
  public:
    Linear()
        : ProductOp({"linear",
                     "product",
                     "`x` `[..., in]` times the transpose of `w` `[out, in]`, plus `bias` `[out]`.",
                     {{"x"}, {"w"}, {.name = "bias", .optional = true, .addend = true}},
                     {},
                     true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 1);
        require_rank(call, "w", 2, 2);
        Shape shape = call.shape("x");
        const Index outputs = call.shape("w")[0];
        require_shape(call, "w", {outputs, shape.back()});
        require_shape(call, "bias", {outputs});
        shape.back() = outputs;
        add_output(call, shape);
    }

    /// A row, an output feature and a term: an input feature, or last the bias.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        return {rows(call), call.shape("w")[0], call.shape("w")[1] + (call.has("bias") ? 1 : 0)};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Shape& w = call.shape("w");
        const Index row = piece[0];
        const Index out = piece[1];
        const Index in = piece[2];
        terms.add(0, row * w[0] + out,
                  in < w[1] ? terms.read(0, row * w[1] + in) * terms.read(1, out * w[1] + in)
                            : terms.read(2, out));
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Index features = call.shape("w")[1];
        if (input.input == 2) {
            return {any_piece, input.position, features};
        }
        const Index row = input.position / features;
        return {input.input == 0 ? row : any_piece, input.input == 0 ? any_piece : row,
                input.position % features};
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return unravel(position, {rows(call), call.shape("w")[0]});
    }

  private:
    static Index rows(const Call& call) {
        return element_count(std::span(call.shape("x")).first(call.shape("x").size() - 1));
    }

    static Array matrix(const Call& call, const Array& a) {
        return reshape(a, {rows(call), a.size(-1)});
    }

    [[nodiscard]] Array product(const Call& call, const Array& x, const Array& w) const override {
        return reshape(matmul(matrix(call, x), w, {.transpose_b = true}), call.outputs[0].shape);
    }

    [[nodiscard]] Array first_adjoint(const Call& call, const Array& gy,
                                      const Array& w) const override {
        return reshape(matmul(matrix(call, gy), w), call.shape("x"));
    }

    [[nodiscard]] Array second_adjoint(const Call& call, const Array& gy,
                                       const Array& x) const override {
        return matmul(matrix(call, gy), matrix(call, x), {.transpose_a = true});
    }

    [[nodiscard]] Index terms(const Call& call) const override { return call.shape("w")[1]; }
};

void recipe(Sketch& sketch) {
    const Shape x = sketch.sizes(sketch.rank(1, 5));
    const Index out = sketch.size();
    sketch.input("x", x);
    sketch.input("w", {out, x.back()});
    sketch.input("bias", {out});
}

const Catalogued<Linear> entry(recipe);

} // namespace
} // namespace gradcheck::linear_op
