#include "ops/common/catalogued.hpp"
#include "ops/common/lanewise_op.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/rows.hpp"
#include "ops/common/sketching.hpp"

namespace gradcheck::cumsum_op {
namespace {

class Cumsum : public LanewiseOp<LinearOp> {
  public:
    Cumsum()
        : LanewiseOp({"cumsum",
                      "reduce",
                      "Running sums along an axis.",
                      {{"x"}},
                      {{"axis", Attribute::Type::integer, -1, "The axis to sum along."}},
                      true}) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Lanes lanes = lanes_of(call);
        Real total;
        for (Index step = 0; step < lanes.length(); ++step) {
            total += terms.read(0, lanes.position(piece[0], step));
            terms.add(0, lanes.position(piece[0], step), total);
        }
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Rows rows = rows_of(call);
        return {rows.restore(cumsum(rows.matrix(in["x"]), 1))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        const Rows rows = rows_of(call);
        const auto flipped = [n = rows.length()](const Array& a) {
            return view(a, a.shape(), {n, -1}, n - 1);
        };
        return {call, {{"x", rows.restore(flipped(cumsum(flipped(rows.matrix(gy[0])), 1)))}}};
    }

  private:
    static Rows rows_of(const Call& call) {
        return {call.shape("x"), {call.attr("axis").integer()}};
    }
};

const Catalogued<Cumsum> entry(lanewise_recipe(false));

} // namespace
} // namespace gradcheck::cumsum_op
