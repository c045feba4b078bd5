#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/reduce/lane_reduction.hpp"
#include "ops/reduce/maxima.hpp"

namespace gradcheck::max_op {
namespace {

class Max : public LaneReduction {
  public:
    Max()
        : LaneReduction(reduction_info("max", "The largest value over some axes; NaN if any is.")) {
    }

    void resolve(Call& call) const override {
        resolve_reduction(call);
        if (reduced_lanes(call).length() == 0) {
            refuse_shape(call, "x", "at least one element on each reduced axis");
        }
    }

    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& call,
                                                       const Tensors& inputs) const override {
        std::vector<std::vector<Place>> all;
        for (Index lane = 0; lane < reduced_lanes(call).count(); ++lane) {
            add_ties(positions(call, lane), inputs[0], lane, all);
        }
        return all;
    }

  private:
    Real definition(const Call& /*call*/, const std::vector<Index>& positions,
                    Terms& terms) const override {
        return define_maximum(positions, terms);
    }
    [[nodiscard]] Array value(const Call& /*call*/, const Array& x) const override {
        return max(x, 1);
    }
    [[nodiscard]] Array gradient(const Call& /*call*/, const Array& x) const override {
        return shares_of_maximum(x);
    }
    [[nodiscard]] Array along(const Call& /*call*/, const Array& x, const Array& v) const override {
        const Array shares = shares_of_maximum(x);
        return among_tied(dot(shares, v, {1}), shares, v);
    }
    [[nodiscard]] Array hessian_times(const Call& /*call*/, const Array& /*x*/,
                                      const Array& /*v*/) const override {
        return {};
    }
};

void recipe(Sketch& sketch) { sketch_reduction(sketch, 1, any_value); }

const Catalogued<Max> entry(recipe);

} // namespace
} // namespace gradcheck::max_op
