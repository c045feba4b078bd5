#pragma once

#include "ops/product/correlation.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {

inline std::vector<Port> convolution_ports() {
    return {{"x"}, {"w"}, {.name = "bias", .optional = true, .addend = true}};
}
inline Attribute stride_attribute() {
    return {"stride", Attribute::Type::integers, 1, "For each spatial axis."};
}
inline Attribute dilation_attribute() {
    return {"dilation", Attribute::Type::integers, 1, "The distance between taps."};
}
inline Attribute groups_attribute() {
    return {"groups", Attribute::Type::integer, 1, "Sets of channels that do not mix."};
}

/// The normalised attributes of a convolution, with shapes as if channels came first.
struct Geometry {
    explicit Geometry(const Call& call)
        : channels_last(call.attrs.contains("layout") && call.attr("layout").word().back() == 'C'),
          x(channels_first(call.shape("x"))), w(call.shape("w")),
          y(call.outputs.empty() ? Shape{} : channels_first(call.outputs[0].shape)),
          groups(call.attrs.contains("groups") ? call.attr("groups").integer()
                                               : std::max<Index>(x[1], 1)),
          stride(call.attr("stride").integers()), dilation(call.attr("dilation").integers()),
          padding(call.attr("padding").is<std::string>() ? Shape{}
                                                         : call.attr("padding").integers()) {}

    [[nodiscard]] Shape channels_first(Shape axes) const {
        if (channels_last) {
            std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
        }
        return axes;
    }

    [[nodiscard]] Shape in_layout(Shape axes) const {
        if (channels_last) {
            std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
        }
        return axes;
    }

    [[nodiscard]] Index span(std::size_t axis) const {
        return dilation[axis] * (w[axis + 2] - 1) + 1;
    }

    bool channels_last;
    Shape x;
    Shape w;
    Shape y;
    Index groups;
    Shape stride;
    Shape dilation;
    Shape padding;
};

/// The rules that convolutions and transposed ones share.
inline Geometry resolve_geometry(Call& call, std::size_t axes) {
    require_rank(call, "x", axes + 2, axes + 2);
    require_rank(call, "w", axes + 2, axes + 2);
    resolve_per_axis(call, "stride", axes, 1);
    resolve_per_axis(call, "dilation", axes, 1);
    Geometry g(call);
    if (g.groups < 1) {
        refuse_value(call, "groups", "at least 1");
    }
    if (g.x[1] % g.groups != 0 || g.w[0] % g.groups != 0) {
        refuse_shape(call, g.x[1] % g.groups != 0 ? "x" : "w",
                     fmt::format("channels that divide into {} groups", g.groups));
    }
    if (element_count(std::span(g.w).subspan(2)) == 0) {
        refuse_shape(call, "w", "at least one tap on each axis");
    }
    return g;
}

/// For the kernels: the convolution that takes `image` to `result`.
inline Correlation correlation(const Geometry& g, const Shape& image, const Shape& result) {
    Correlation c{image[0], g.groups, g.w[1], g.w[0] / g.groups};
    for (std::size_t axis = 0, own = 5 - image.size(); own < 3; ++axis, ++own) {
        c.image[own] = image[axis + 2];
        c.kernel[own] = g.w[axis + 2];
        c.result[own] = result[axis + 2];
        c.stride[own] = g.stride[axis];
        c.dilation[own] = g.dilation[axis];
        c.before[own] = g.padding[2 * axis];
    }
    return c;
}

} // namespace gradcheck
