#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/norm/exponentials.hpp"
#include "ops/norm/softmax_op.hpp"

namespace gradcheck::softmax_op {
namespace {

class Softmax : public SoftmaxOp {
  public:
    Softmax() : SoftmaxOp("softmax", "`exp(x) / sum(exp(x))` along an axis.") {}

  private:
    [[nodiscard]] Real definition(Real log_p) const override { return exp(log_p); }

    [[nodiscard]] Array value(const Array& x) const override {
        return Exponentials(x).probabilities();
    }

    [[nodiscard]] Array gradient(const Array& x, const Array& g) const override {
        const Array p = saved(Exponentials(x).probabilities());
        return softmax_product(p, g);
    }

    [[nodiscard]] Arrays second_order(const Array& x, const Array& g,
                                      const Array& v) const override {
        const Array p = saved(Exponentials(x).probabilities());
        return {softmax_second_order(p, g, v), softmax_product(p, v)};
    }
};

const Catalogued<Softmax> entry(lanewise_recipe(true));

} // namespace
} // namespace gradcheck::softmax_op
