#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::embedding_op {
namespace {

class Embedding : public GatheringOp {
  public:
    Embedding()
        : GatheringOp({"embedding",
                       "layout",
                       "The rows of `table` `[V, D]` that `ids` names.",
                       {{"table"}, {"ids", Port::Type::integer}},
                       {},
                       true}) {}

    void resolve(Call& call) const override {
        require_rank(call, "table", 2, 2);
        call.inputs[1].domain = {0, static_cast<double>(call.shape("table")[0])};
        Shape shape = call.shape("ids");
        shape.push_back(call.shape("table")[1]);
        add_output(call, shape);
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(
            0,
            terms.read_index(1, ravel(at, call.shape("ids"))) * call.shape("table")[1] + at.back());
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        Shape piece(call.shape("ids").size(), any_piece);
        piece.push_back(input.position % call.shape("table")[1]);
        return piece;
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(take(in["table"], 0, in["ids"].indices()), call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Shape& table = call.shape("table");
        return {call,
                {{"table", scatter_sum(reshape(gy[0], {in["ids"].size(), table[1]}), 0,
                                       in["ids"].indices(), table[0])}}};
    }
};

void recipe(Sketch& sketch) {
    sketch.input("table", sketch.sizes(2, 1), any_value);
    sketch.input("ids", sketch.sizes(sketch.one_of({1, 2, 2, 3, 0})));
}

const Catalogued<Embedding> entry(recipe);

} // namespace
} // namespace gradcheck::embedding_op
