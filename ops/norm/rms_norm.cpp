#include "ops/common/catalogued.hpp"
#include "ops/norm/last_axis_norm.hpp"

namespace gradcheck::rms_norm_op {
namespace {

class RmsNorm : public LastAxisNorm {
  public:
    RmsNorm()
        : LastAxisNorm({"rms_norm",
                        "norm",
                        "`x / sqrt(mean(x^2) + eps) * weight` over the last axis.",
                        {{"x"}, norm_weight},
                        {eps_attribute(1e-6)}}) {}

  private:
    [[nodiscard]] bool centres() const override { return false; }
};

const Catalogued<RmsNorm> entry(last_axis_recipe(false));

} // namespace
} // namespace gradcheck::rms_norm_op
