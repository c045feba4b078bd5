#include "ops/product/convolution.hpp"

#include "base/core/grid.hpp"
#include "ops/common/sketching.hpp"
#include "ops/product/geometry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace gradcheck {
namespace {

/// A layout has a letter for each of them, and for the batch and the channels.
std::size_t spatial_axes(std::string_view layout) { return layout.size() - 2; }

} // namespace

OpInfo convolution_info(const char* name, const char* summary, LayoutNames layouts) {
    return {
        name,
        "product",
        summary,
        convolution_ports(),
        {stride_attribute(),
         {"padding",
          Attribute::Type::padding,
          0,
          "One integer; one for each spatial axis; before and after for each in turn; pairs; or "
          "a word. `SAME` gives "
          "`ceil(size / stride)` outputs, counts dilation, and puts the odd unit after.",
          false,
          {"VALID", "SAME"}},
         dilation_attribute(),
         groups_attribute(),
         {"layout",
          Attribute::Type::word,
          layouts.channels_first,
          "Of `x` and `y`.",
          false,
          {layouts.channels_first, layouts.channels_last}}},
        true};
}

Convolution::Convolution(const OpInfo& info)
    : ProductOp(info),
      axes_(spatial_axes(
          std::ranges::find(info.attributes, "layout", &Attribute::name)->fallback.word())) {}

void Convolution::resolve(Call& call) const {
    const Geometry g = resolve_geometry(call, axes_);
    if (g.w[1] != g.x[1] / g.groups && g.w[0] + g.x[1] > 0) {
        refuse_shape(
            call, "w",
            fmt::format("size {} on axis 1, the input channels of one group", g.x[1] / g.groups));
    }
    require_shape(call, "bias", {g.w[0]});
    if (call.attr("padding").is<std::string>()) {
        call.attrs["padding"] = call.attr("padding").word() == "SAME" ? same_padding(g) : Shape{0};
    }
    const Shape padding = resolve_pairs(call, "padding", axes_);
    Shape y{g.x[0], g.w[0]};
    for (std::size_t axis = 0; axis < axes_; ++axis) {
        const Index room = g.x[axis + 2] + padding[2 * axis] + padding[2 * axis + 1] - g.span(axis);
        if (room < 0) {
            refuse_shape(
                call, "x",
                fmt::format("room, with its padding, for a kernel that spans {} on spatial axis {}",
                            g.span(axis), axis));
        }
        y.push_back(room / g.stride[axis] + 1);
    }
    add_output(call, g.in_layout(y));
}

Shape Convolution::pieces(const Call& call) const {
    Shape grid = Geometry(call).y;
    grid.push_back(call.shape("w")[1] + (call.has("bias") ? 1 : 0));
    return grid;
}

void Convolution::define(const Call& call, const Shape& piece, Terms& terms) const {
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
        terms.add(
            0, target,
            terms.read(0, ravel(g.in_layout(source), call.shape("x"))) *
                terms.read(1, (out * g.w[1] + in) * element_count(kernel) + ravel(tap, kernel)));
    });
}

Shape Convolution::readers(const Call& call, Place input) const {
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

Shape Convolution::writers(const Call& call, std::size_t /*output*/, Index position) const {
    return Geometry(call).channels_first(unravel(position, call.outputs[0].shape));
}

Shape Convolution::same_padding(const Geometry& g) const {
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

Array Convolution::to_channels_first(const Geometry& g, const Array& a) const {
    Shape axes(axes_ + 2);
    std::iota(axes.begin(), axes.end(), 0);
    if (g.channels_last) {
        axes.insert(axes.begin() + 1, Index{axes.back()});
        axes.pop_back();
    }
    return permute(a, axes);
}

Array Convolution::to_layout(const Geometry& g, const Array& flat, const Shape& shape) const {
    const Array planes =
        reshape(flat, {shape[0], shape[1], element_count(std::span(shape).last(axes_))});
    return reshape(g.channels_last ? permute(planes, {0, 2, 1}) : planes, g.in_layout(shape));
}

Array Convolution::product(const Call& call, const Array& x, const Array& w) const {
    const Geometry g(call);
    return to_layout(g, correlation(g, g.x, g.y).forward(to_channels_first(g, x), w), g.y);
}

Array Convolution::first_adjoint(const Call& call, const Array& gy, const Array& w) const {
    const Geometry g(call);
    return element_count(g.x) == 0
               ? Array()
               : to_layout(g, correlation(g, g.x, g.y).image_gradient(to_channels_first(g, gy), w),
                           g.x);
}

Array Convolution::second_adjoint(const Call& call, const Array& gy, const Array& x) const {
    const Geometry g(call);
    return reshape(
        correlation(g, g.x, g.y).kernel_gradient(to_channels_first(g, gy), to_channels_first(g, x)),
        g.w);
}

Index Convolution::terms(const Call& call) const {
    return element_count(std::span(call.shape("w")).subspan(1));
}

Shape Convolution::bias_shape(const Call& call) const {
    Shape shape(Geometry(call).channels_last ? 1 : axes_ + 1, 1);
    shape[0] = call.shape("bias")[0];
    return shape;
}

ChannelGroups depthwise_groups(Sketch& sketch) {
    return {sketch.size(1), 1, sketch.one_of({1, 2, 3})};
}

ChannelGroups some_groups(Sketch& sketch) {
    if (sketch.choice(6) == 5) {
        return depthwise_groups(sketch);
    }
    return {sketch.one_of({1, 2, 3}), sketch.size(1), sketch.size(1)};
}

ChannelGroups sketch_convolution(Sketch& sketch, LayoutNames layouts,
                                 ChannelGroups (*choose_groups)(Sketch&)) {
    const std::size_t axes = spatial_axes(layouts.channels_first);
    const Index batch = sketch.size();
    const ChannelGroups groups = choose_groups(sketch);
    const Shape kernel = window_sizes(sketch, axes, {3, 1, 1, 2, axes < 3 ? 5 : 2});
    const Shape dilation = per_axis(sketch, axes, {1, 1, 2, 3});
    const Shape before = per_axis(sketch, axes, {0, 1, 1, 2, 3});
    const Shape after = sketch.choice(3) == 2 ? per_axis(sketch, axes, {0, 1, 2}) : before;
    const bool same = sketch.choice(8) == 7;
    Shape space;
    Value::List pairs;
    for (std::size_t axis = 0; axis < axes; ++axis) {
        const Index needed = (kernel[axis] - 1) * dilation[axis] + 1 - before[axis] - after[axis];
        space.push_back(sketch.size(1) + std::max<Index>(needed - 1, 0));
        pairs.emplace_back(Shape{before[axis], after[axis]});
    }
    const bool channels_last = sketch.flag();
    const Index channels = groups.count * groups.in;
    sketch.input("x", channels_last ? joined(joined({batch}, space), {channels})
                                    : joined({batch, channels}, space));
    sketch.input("w", joined({groups.count * groups.out, groups.in}, kernel));
    sketch.input("bias", {groups.count * groups.out});
    sketch.attribute("layout", channels_last ? layouts.channels_last : layouts.channels_first);
    sketch.attribute("stride", per_axis(sketch, axes, {1, 2, 2, 3}));
    sketch.attribute("dilation", dilation);
    sketch.attribute("padding", same ? Value("SAME") : Value(pairs));
    return groups;
}

Recipe convolution_recipe(LayoutNames layouts) {
    return [layouts](Sketch& sketch) {
        sketch.attribute("groups", sketch_convolution(sketch, layouts, some_groups).count);
    };
}

} // namespace gradcheck
