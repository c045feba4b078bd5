#include "ops/common/catalogued.hpp"
#include "ops/product/convolution.hpp"

namespace gradcheck::conv1d_op {
namespace {

constexpr LayoutNames layouts{"NCL", "NLC"};

const OpInfo info = convolution_info(
    "conv1d", "1-D convolution (cross-correlation). `w` is `[out, in / groups, k]`.", layouts);

const Catalogued<Convolution> entry(info, convolution_recipe(layouts));

} // namespace
} // namespace gradcheck::conv1d_op
