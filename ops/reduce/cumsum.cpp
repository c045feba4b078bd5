#include "ops/common/lanes.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/common/rows.hpp"

namespace gradcheck {
namespace {

class Cumsum : public LinearOp {
  public:
    Cumsum()
        : LinearOp({"cumsum",
                    "reduce",
                    "Running sums along an axis.",
                    {{"x"}},
                    {{"axis", Attribute::Type::integer, -1, "The axis to sum along."}},
                    true}) {}

    void resolve(Call& call) const override {
        resolve_axis(call, "axis", call.shape("x").size());
        add_output(call, call.shape("x"));
    }

    [[nodiscard]] Shape pieces(const Call& call) const override { return {lanes_of(call).count()}; }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Lanes lanes = lanes_of(call);
        Real total;
        for (Index step = 0; step < lanes.length(); ++step) {
            total += terms.read(0, lanes.position(piece[0], step));
            terms.add(0, lanes.position(piece[0], step), total);
        }
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return writers(call, 0, input.position);
    }
    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return {lanes_of(call).lane_of(position)};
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
    static Lanes lanes_of(const Call& call) {
        return {call.shape("x"), {call.attr("axis").integer()}};
    }
    static Rows rows_of(const Call& call) {
        return {call.shape("x"), {call.attr("axis").integer()}};
    }
};

const Registered<Cumsum> cumsum_op;

} // namespace
} // namespace gradcheck
