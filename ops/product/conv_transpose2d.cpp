#include "base/core/grid.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/product/convolution.hpp"
#include "ops/product/geometry.hpp"
#include "ops/product/product_op.hpp"

namespace gradcheck::conv_transpose2d_op {
namespace {

/// The adjoint of a convolution, so x and y swap roles in its three products.
class ConvTranspose : public ProductOp {
  public:
    ConvTranspose()
        : ProductOp({"conv_transpose2d",
                     "product",
                     "The adjoint of `conv2d`, in `NCHW`. `w` is `[in, out / groups, kh, kw]`.",
                     convolution_ports(),
                     {stride_attribute(),
                      {"padding", Attribute::Type::padding, 0,
                       "Cropped from the result; in the forms that `conv2d` takes, but for words."},
                      {"output_padding", Attribute::Type::integers, 0,
                       "Added after each axis; less than its stride or its dilation."},
                      dilation_attribute(),
                      groups_attribute()},
                     true}) {}

    void resolve(Call& call) const override {
        const Geometry g = resolve_geometry(call, 2);
        if (g.w[0] != g.x[1]) {
            refuse_shape(call, "w", fmt::format("size {} on axis 0, the channels of x", g.x[1]));
        }
        require_shape(call, "bias", {g.w[1] * g.groups});
        const Shape padding = resolve_pairs(call, "padding", 2);
        const Shape extra = resolve_per_axis(call, "output_padding", 2, 0);
        Shape y{g.x[0], g.w[1] * g.groups};
        for (std::size_t axis = 0; axis < 2; ++axis) {
            if (extra[axis] >= std::max(g.stride[axis], g.dilation[axis])) {
                refuse_value(call, "output_padding", "less than the stride or the dilation");
            }
            y.push_back((g.x[axis + 2] - 1) * g.stride[axis] + g.span(axis) + extra[axis] -
                        padding[2 * axis] - padding[2 * axis + 1]);
            if (y.back() < 1 || g.x[axis + 2] < 1) {
                refuse_shape(call, "x",
                             "spatial sizes that leave a result once the padding is cropped");
            }
        }
        add_output(call, y);
    }

    /// An element of y, and a term: an input channel of its group, or last the bias.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        Shape grid = call.outputs[0].shape;
        grid.push_back(call.shape("x")[1] / call.attr("groups").integer() +
                       (call.has("bias") ? 1 : 0));
        return grid;
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Geometry g(call);
        const Index target = ravel(piece, g.y);
        const Index group_inputs = g.x[1] / g.groups;
        if (piece[4] == group_inputs) {
            terms.add(0, target, terms.read(2, piece[1]));
            return;
        }
        const Index in = piece[1] / g.w[1] * group_inputs + piece[4];
        for_each_point({g.w[2], g.w[3]}, [&](const Shape& tap) {
            Shape source{piece[0], in};
            for (std::size_t axis = 0; axis < 2; ++axis) {
                const Index stretched =
                    piece[axis + 2] + g.padding[2 * axis] - tap[axis] * g.dilation[axis];
                source.push_back(stretched / g.stride[axis]);
                if (stretched < 0 || stretched % g.stride[axis] != 0 ||
                    source.back() >= g.x[axis + 2]) {
                    return;
                }
            }
            terms.add(0, target,
                      terms.read(0, ravel(source, g.x)) *
                          terms.read(1, ravel({in, piece[1] % g.w[1], tap[0], tap[1]}, g.w)));
        });
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Geometry g(call);
        const Shape at = unravel(input.position, call.inputs[input.input].shape);
        const Index group_inputs = g.x[1] / g.groups;
        if (input.input == 2) {
            return {any_piece, at[0], any_piece, any_piece, group_inputs};
        }
        return input.input == 0
                   ? Shape{at[0], any_piece, any_piece, any_piece, at[1] % group_inputs}
                   : Shape{any_piece, at[0] / group_inputs * g.w[1] + at[1], any_piece, any_piece,
                           at[0] % group_inputs};
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return unravel(position, call.outputs[0].shape);
    }

  private:
    [[nodiscard]] Array product(const Call& call, const Array& x, const Array& w) const override {
        const Geometry g(call);
        return reshape(correlation(g, g.y, g.x).image_gradient(x, w), g.y);
    }

    [[nodiscard]] Array first_adjoint(const Call& call, const Array& gy,
                                      const Array& w) const override {
        const Geometry g(call);
        return reshape(correlation(g, g.y, g.x).forward(gy, w), g.x);
    }

    [[nodiscard]] Array second_adjoint(const Call& call, const Array& gy,
                                       const Array& x) const override {
        const Geometry g(call);
        return reshape(correlation(g, g.y, g.x).kernel_gradient(x, gy), g.w);
    }

    [[nodiscard]] Index terms(const Call& call) const override {
        const Geometry g(call);
        return g.w[0] / g.groups * g.w[2] * g.w[3];
    }

    [[nodiscard]] Shape bias_shape(const Call& call) const override {
        return {call.shape("bias")[0], 1, 1};
    }
};

void recipe(Sketch& sketch) {
    const ChannelGroups groups = some_groups(sketch);
    const Shape stride = per_axis(sketch, 2, {1, 2, 2, 3});
    const Shape dilation = per_axis(sketch, 2, {1, 1, 2, 3});
    sketch.input("x", {sketch.size(), groups.count * groups.in, sketch.size(1), sketch.size(1)});
    sketch.input(
        "w", joined({groups.count * groups.in, groups.out}, window_sizes(sketch, 2, {3, 1, 2, 4})));
    sketch.input("bias", {groups.count * groups.out});
    sketch.attribute("stride", stride);
    sketch.attribute("dilation", dilation);
    sketch.attribute("padding", per_axis(sketch, 2, {0, 1, 2}));
    sketch.attribute("output_padding", Shape{sketch.choice(stride[0]), sketch.choice(stride[1])});
    sketch.attribute("groups", groups.count);
}

const Catalogued<ConvTranspose> entry(recipe);

} // namespace
} // namespace gradcheck::conv_transpose2d_op
