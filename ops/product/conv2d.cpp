#include "ops/common/catalogued.hpp"
#include "ops/product/convolution.hpp"

namespace gradcheck::conv2d_op {
namespace {

constexpr LayoutNames layouts{"NCHW", "NHWC"};

const OpInfo info = convolution_info(
    "conv2d",
    "2-D convolution (cross-correlation). `w` is `[out, in / groups, kh, kw]` in either layout.",
    layouts);

const Catalogued<Convolution> entry(info, convolution_recipe(layouts));

} // namespace
} // namespace gradcheck::conv2d_op
