#include "ops/common/catalogued.hpp"
#include "ops/norm/last_axis_norm.hpp"

namespace gradcheck::layer_norm_op {
namespace {

const OpInfo info{"layer_norm",
                  "norm",
                  "`(x - mean) / sqrt(var + eps) * weight + bias` over the last axis.",
                  {{"x"}, norm_weight, norm_bias},
                  {eps_attribute()}};

const Catalogued<LastAxisNorm> entry(info, last_axis_recipe(true));

} // namespace
} // namespace gradcheck::layer_norm_op
