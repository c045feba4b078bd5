#include "ops/common/catalogued.hpp"
#include "ops/common/limits.hpp"
#include "ops/reduce/lane_reduction.hpp"

#include <algorithm>

namespace gradcheck::var_op {
namespace {

class Var : public LaneReduction {
  public:
    Var() : LaneReduction(describe()) {}

    void resolve(Call& call) const override {
        number_within(call, "correction", -largest_number);
        resolve_reduction(call);
    }

  private:
    static OpInfo describe() {
        OpInfo info = reduction_info(
            "var", "The variance over some axes: `sum((x - mean)^2) / (n - correction)`.");
        info.attributes.push_back({"correction", Attribute::Type::number, 1.0,
                                   "1 for the unbiased estimate, 0 for the plain mean."});
        return info;
    }

    static double divisor(const Call& call, Index count) {
        return std::max(static_cast<double>(count) - call.attr("correction").number(), 0.0);
    }

    Real definition(const Call& call, const std::vector<Index>& positions,
                    Terms& terms) const override {
        const std::vector<Real> lane = read_all(positions, terms);
        Real total;
        for (const Real& x : lane) {
            total += x;
        }
        const Real mean = total / static_cast<double>(lane.size());
        Real squares;
        for (const Real& x : lane) {
            squares += (x - mean) * (x - mean);
        }
        const double freedom = static_cast<double>(lane.size()) - call.attr("correction").number();
        return squares / (freedom > 0 ? freedom : 0.0);
    }

    [[nodiscard]] Array value(const Call& call, const Array& x) const override {
        // Scaled first, so that the sum overflows only if the result does.
        const Array deviations = x - mean(x, {1});
        return x.size(1) == 0 ? mean(x, {1})
                              : sum(square(deviations) / divisor(call, x.size(1)), {1});
    }

    [[nodiscard]] Array gradient(const Call& call, const Array& x) const override {
        return saved(x - saved(mean(x, {1}))) * saved(constant(x, 2) / divisor(call, x.size(1)));
    }

    [[nodiscard]] Array hessian_times(const Call& call, const Array& /*x*/,
                                      const Array& v) const override {
        // v may be scaled before it is centred.
        return either(gradient(call, v), {[&] {
                          const Array scaled_first = saved(v * 2 / divisor(call, v.size(1)));
                          return scaled_first - saved(mean(scaled_first, {1}));
                      }});
    }
};

void recipe(Sketch& sketch) {
    const Index correction = sketch.one_of({1, 0, 0, 2});
    sketch.attribute("correction", correction);
    sketch_reduction(sketch, correction + 1, {.squared = true, .centred = true});
}

const Catalogued<Var> entry(recipe);

} // namespace
} // namespace gradcheck::var_op
