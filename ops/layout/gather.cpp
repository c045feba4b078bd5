#include "ops/common/catalogued.hpp"
#include "ops/common/linear_op.hpp"
#include "ops/layout/indexing.hpp"

namespace gradcheck::gather_op {
namespace {

class Gather : public GatheringOp {
  public:
    Gather()
        : GatheringOp({"gather",
                       "layout",
                       "`y[i, j] = x[index[i, j], j]` for axis 0, and likewise for others.",
                       {{"x"}, index_port},
                       {index_axis},
                       true}) {}

    void resolve(Call& call) const override {
        resolve_index(call);
        add_output(call, call.shape("index"));
    }

    Real element(const Call& call, Shape at, Terms& terms) const override {
        return terms.read(0, indexed(call, at, terms));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        return {reshape(take(flat(in["x"]), 0, indexed_positions(call, in)), call.shape("index"))};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        return {
            call,
            {{"x", reshape(scatter_sum(flat(gy[0]), 0, indexed_positions(call, in), in["x"].size()),
                           call.shape("x"))}}};
    }
};

const Catalogued<Gather> entry(sketch_indexing);

} // namespace
} // namespace gradcheck::gather_op
