#include "ops/common/catalogued.hpp"
#include "ops/norm/exponentials.hpp"
#include "ops/reduce/lane_reduction.hpp"

namespace gradcheck::logsumexp_op {
namespace {

class LogSumExp : public LaneReduction {
  public:
    LogSumExp()
        : LaneReduction(reduction_info("logsumexp", "`log(sum(exp(x)))` over some axes.")) {}

  private:
    Real definition(const Call& /*call*/, const std::vector<Index>& positions,
                    Terms& terms) const override {
        return log_sum_exp(read_all(positions, terms));
    }
    [[nodiscard]] Array value(const Call& /*call*/, const Array& x) const override {
        return Exponentials(x).log_sum();
    }
    [[nodiscard]] Array gradient(const Call& /*call*/, const Array& x) const override {
        return saved(Exponentials(x).probabilities());
    }
    [[nodiscard]] Array hessian_times(const Call& call, const Array& x,
                                      const Array& v) const override {
        return softmax_product(gradient(call, x), v);
    }
};

void recipe(Sketch& sketch) { sketch_reduction(sketch, 1, {.nan = true, .exponent = true}, true); }

const Catalogued<LogSumExp> entry(recipe);

} // namespace
} // namespace gradcheck::logsumexp_op
