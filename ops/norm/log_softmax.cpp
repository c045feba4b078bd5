#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/norm/exponentials.hpp"
#include "ops/norm/softmax_op.hpp"

namespace gradcheck::log_softmax_op {
namespace {

class LogSoftmax : public SoftmaxOp {
  public:
    LogSoftmax() : SoftmaxOp("log_softmax", "`x - log(sum(exp(x)))` along an axis.") {}

  private:
    [[nodiscard]] Real definition(Real log_p) const override { return log_p; }

    [[nodiscard]] Array value(const Array& x) const override {
        return Exponentials(x).log_probabilities(x);
    }

    [[nodiscard]] Array gradient(const Array& x, const Array& g) const override {
        const Array p = Exponentials(x).probabilities_from_logarithms();
        return g - p * sum(g, {-1});
    }

    [[nodiscard]] Arrays second_order(const Array& x, const Array& g,
                                      const Array& v) const override {
        const Array p = Exponentials(x).probabilities_from_logarithms();
        return {-(softmax_product(p, v) * sum(g, {-1})), centred(p, v)};
    }
};

const Catalogued<LogSoftmax> entry(lanewise_recipe(true));

} // namespace
} // namespace gradcheck::log_softmax_op
