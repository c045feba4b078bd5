#include "ops/common/catalogued.hpp"
#include "ops/product/convolution.hpp"

namespace gradcheck::depthwise_conv2d_op {
namespace {

constexpr LayoutNames layouts{"NCHW", "NHWC"};

OpInfo describe() {
    OpInfo info = convolution_info(
        "depthwise_conv2d",
        "`conv2d` with one group for each of the C channels. `w` is `[C * m, 1, kh, kw]`.",
        layouts);
    std::erase_if(info.attributes, [](const Attribute& it) { return it.name == "groups"; });
    return info;
}

void recipe(Sketch& sketch) { sketch_convolution(sketch, layouts, depthwise_groups); }

const Catalogued<Convolution> entry(describe(), recipe);

} // namespace
} // namespace gradcheck::depthwise_conv2d_op
