#include "base/core/grid.hpp"
#include "ops/product/geometry.hpp"
#include "ops/product/product_op.hpp"

#include <fmt/core.h>

#include <numeric>

namespace gradcheck {
namespace {

using Type = Attribute::Type;

class Conv : public ProductOp {
  public:
    Conv(const char* name, const char* summary, const char* first, const char* last,
         bool depthwise = false)
        : ProductOp({name, "product", summary, convolution_ports,
                     attributes(first, last, depthwise), true}),
          axes_(std::string_view(first).size() - 2) {}

    void resolve(Call& call) const override {
        const Geometry g = resolve_geometry(call, axes_);
        if (g.w[1] != g.x[1] / g.groups && g.w[0] + g.x[1] > 0) {
            refuse_shape(call, "w",
                         fmt::format("size {} on axis 1, the input channels of one group",
                                     g.x[1] / g.groups));
        }
        require_shape(call, "bias", {g.w[0]});
        if (call.attr("padding").is<std::string>()) {
            call.attrs["padding"] =
                call.attr("padding").word() == "SAME" ? same_padding(g) : Shape{0};
        }
        const Shape padding = resolve_pairs(call, "padding", axes_);
        Shape y{g.x[0], g.w[0]};
        for (std::size_t axis = 0; axis < axes_; ++axis) {
            const Index room =
                g.x[axis + 2] + padding[2 * axis] + padding[2 * axis + 1] - g.span(axis);
            if (room < 0) {
                refuse_shape(
                    call, "x",
                    fmt::format(
                        "room, with its padding, for a kernel that spans {} on spatial axis {}",
                        g.span(axis), axis));
            }
            y.push_back(room / g.stride[axis] + 1);
        }
        add_output(call, g.in_layout(y));
    }

    /// An element of y, channels first, and a term: an input channel of its group, or last the
    /// bias.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        Shape grid = Geometry(call).y;
        grid.push_back(call.shape("w")[1] + (call.has("bias") ? 1 : 0));
        return grid;
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Geometry g(call);
        const Shape at(piece.begin(), piece.end() - 1);
        const Index target = ravel(g.in_layout(at), call.outputs[0].shape);
        const Index out = at[1];
        const Index in = piece.back();
        if (in == g.w[1]) {
            terms.add(0, target, terms.read(2, out));
            return;
        }
        const Shape kernel(g.w.begin() + 2, g.w.end());
        for_each_point(kernel, [&](const Shape& tap) {
            Shape source{at[0], out / (g.w[0] / g.groups) * g.w[1] + in};
            for (std::size_t axis = 0; axis < axes_; ++axis) {
                source.push_back(at[axis + 2] * g.stride[axis] + tap[axis] * g.dilation[axis] -
                                 g.padding[2 * axis]);
                if (source.back() < 0 || source.back() >= g.x[axis + 2]) {
                    return;
                }
            }
            terms.add(0, target,
                      terms.read(0, ravel(g.in_layout(source), call.shape("x"))) *
                          terms.read(1, (out * g.w[1] + in) * element_count(kernel) +
                                            ravel(tap, kernel)));
        });
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Geometry g(call);
        const Shape at = unravel(input.position, call.inputs[input.input].shape);
        Shape piece(axes_ + 3, any_piece);
        if (input.input == 0) {
            const Index channel = g.channels_first(at)[1];
            piece[0] = at[0];
            piece[1] = g.w[0] == g.groups ? channel / g.w[1] : any_piece;
            piece.back() = channel % g.w[1];
        } else {
            piece[1] = at[0];
            piece.back() = input.input == 1 ? at[1] : g.w[1];
        }
        return piece;
    }

    [[nodiscard]] Shape writers(const Call& call, std::size_t /*output*/,
                                Index position) const override {
        return Geometry(call).channels_first(unravel(position, call.outputs[0].shape));
    }

  private:
    static std::vector<Attribute> attributes(const char* first, const char* last, bool depthwise) {
        std::vector<Attribute> all{
            stride_attribute,
            {"padding",
             Type::padding,
             0,
             "One integer; one for each spatial axis; before and after for each in turn; pairs; or "
             "a word. `SAME` gives "
             "`ceil(size / stride)` outputs, counts dilation, and puts the odd unit after.",
             false,
             {"VALID", "SAME"}},
            dilation_attribute,
            groups_attribute,
            {"layout", Type::word, first, "Of `x` and `y`.", false, {first, last}}};
        if (depthwise) {
            all.erase(all.end() - 2);
        }
        return all;
    }

    [[nodiscard]] Shape same_padding(const Geometry& g) const {
        Shape sides;
        for (std::size_t axis = 0; axis < axes_; ++axis) {
            const Index size = g.x[axis + 2];
            const Index outputs = (size + g.stride[axis] - 1) / g.stride[axis];
            const Index total =
                std::max<Index>((outputs - 1) * g.stride[axis] + g.span(axis) - size, 0);
            sides.insert(sides.end(), {total / 2, total - total / 2});
        }
        return sides;
    }

    [[nodiscard]] Array to_channels_first(const Geometry& g, const Array& a) const {
        Shape axes(axes_ + 2);
        std::iota(axes.begin(), axes.end(), 0);
        if (g.channels_last) {
            axes.insert(axes.begin() + 1, Index{axes.back()});
            axes.pop_back();
        }
        return permute(a, axes);
    }

    [[nodiscard]] Array to_layout(const Geometry& g, const Array& flat, const Shape& shape) const {
        const Array planes =
            reshape(flat, {shape[0], shape[1], element_count(std::span(shape).last(axes_))});
        return reshape(g.channels_last ? permute(planes, {0, 2, 1}) : planes, g.in_layout(shape));
    }

    [[nodiscard]] Array product(const Call& call, const Array& x, const Array& w) const override {
        const Geometry g(call);
        return to_layout(g, correlation(g, g.x, g.y).forward(to_channels_first(g, x), w), g.y);
    }

    [[nodiscard]] Array first_adjoint(const Call& call, const Array& gy,
                                      const Array& w) const override {
        const Geometry g(call);
        return element_count(g.x) == 0
                   ? Array()
                   : to_layout(g,
                               correlation(g, g.x, g.y).image_gradient(to_channels_first(g, gy), w),
                               g.x);
    }

    [[nodiscard]] Array second_adjoint(const Call& call, const Array& gy,
                                       const Array& x) const override {
        const Geometry g(call);
        return reshape(correlation(g, g.x, g.y)
                           .kernel_gradient(to_channels_first(g, gy), to_channels_first(g, x)),
                       g.w);
    }

    [[nodiscard]] Index terms(const Call& call) const override {
        return element_count(std::span(call.shape("w")).subspan(1));
    }

    [[nodiscard]] Shape bias_shape(const Call& call) const override {
        Shape shape(Geometry(call).channels_last ? 1 : axes_ + 1, 1);
        shape[0] = call.shape("bias")[0];
        return shape;
    }

    std::size_t axes_;
};

const Registered<Conv>
    conv1d("conv1d", "1-D convolution (cross-correlation). `w` is `[out, in / groups, k]`.", "NCL",
           "NLC");
const Registered<Conv> conv2d(
    "conv2d",
    "2-D convolution (cross-correlation). `w` is `[out, in / groups, kh, kw]` in either layout.",
    "NCHW", "NHWC");
const Registered<Conv>
    conv3d("conv3d",
           "3-D convolution (cross-correlation). `w` is `[out, in / groups, kd, kh, kw]`.", "NCDHW",
           "NDHWC");
const Registered<Conv>
    depthwise("depthwise_conv2d",
              "`conv2d` with one group for each of the C channels. `w` is `[C * m, 1, kh, kw]`.",
              "NCHW", "NHWC", true);

} // namespace
} // namespace gradcheck
