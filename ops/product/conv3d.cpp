#include "ops/common/catalogued.hpp"
#include "ops/product/convolution.hpp"

namespace gradcheck::conv3d_op {
namespace {

constexpr LayoutNames layouts{"NCDHW", "NDHWC"};

const OpInfo info = convolution_info(
    "conv3d", "3-D convolution (cross-correlation). `w` is `[out, in / groups, kd, kh, kw]`.",
    layouts);

const Catalogued<Convolution> entry(info, convolution_recipe(layouts));

} // namespace
} // namespace gradcheck::conv3d_op
