#include "ops/pool/pooling.hpp"

#include "base/core/grid.hpp"
#include "base/core/parallel.hpp"
#include "ops/common/sketching.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace gradcheck {

Sweep::Sweep(const Call& call, std::size_t axis)
    : kernel(call.attr("kernel").integers()[axis]), stride(call.attr("stride").integers()[axis]),
      dilation(call.attrs.contains("dilation") ? call.attr("dilation").integers()[axis] : 1),
      before(call.attr("padding").integers()[2 * axis]),
      after(call.attr("padding").integers()[2 * axis + 1]) {}

Pool::Pool(const char* name, const char* summary, const Attribute& own)
    : PlaneOp({name,
               "pool",
               summary,
               {{"x"}},
               {{"kernel", Attribute::Type::integers, {}, "The window's height and width.", true},
                {"stride", Attribute::Type::integers, {}, "The kernel if unset."},
                {"padding", Attribute::Type::padding, 0, "At most half the window on each side."},
                {"ceil_mode", Attribute::Type::flag, false,
                 "Keep a last window that overhangs, if it starts inside the image."},
                own}}) {}

void Pool::resolve(Call& call) const {
    require_image(call);
    resolve_per_axis(call, "kernel", 2, 1);
    if (call.attr("stride").is_null()) {
        call.attrs["stride"] = call.attr("kernel");
    }
    resolve_per_axis(call, "stride", 2, 1);
    resolve_pairs(call, "padding", 2);
    if (call.attrs.contains("dilation")) {
        resolve_per_axis(call, "dilation", 2, 1);
    }
    add_result(call, {outputs_on(call, 0), outputs_on(call, 1)});
}

double Pool::scratch_elements(const Call& call) const {
    const Shape planes = pieces(call);
    return static_cast<double>(std::min<Index>(planes[0], available_cores())) *
           static_cast<double>(planes[1] * planes[2]) * static_cast<double>(Sweep(call, 0).kernel) *
           static_cast<double>(Sweep(call, 1).kernel);
}

std::vector<Index> Pool::window_of(const Call& call, const Shape& piece) {
    const std::array sweeps{Sweep(call, 0), Sweep(call, 1)};
    std::vector<Index> positions;
    for_each_point({sweeps[0].kernel, sweeps[1].kernel}, [&](const Shape& tap) {
        Index position = piece[0];
        for (std::size_t axis = 0; axis < 2; ++axis) {
            const Index at = piece[axis + 1] * sweeps[axis].stride +
                             tap[axis] * sweeps[axis].dilation - sweeps[axis].before;
            if (at < 0 || at >= image_size(call, axis)) {
                return;
            }
            position = position * image_size(call, axis) + at;
        }
        positions.push_back(position);
    });
    return positions;
}

std::vector<Index> Pool::taps_on(const Call& call, std::size_t axis) {
    const Sweep s(call, axis);
    const Index size = image_size(call, axis);
    std::vector<Index> taps;
    for (Index output = 0, start = -s.before; output < result_size(call, axis);
         ++output, start += s.stride) {
        for (Index tap = 0, at = start; tap < s.kernel; ++tap, at += s.dilation) {
            taps.push_back(at >= size + s.after ? -2 : at < 0 || at >= size ? -1 : at);
        }
    }
    return taps;
}

Windows Pool::windows_of(const Call& call) { return {call, taps_on(call, 0), taps_on(call, 1)}; }

Index Pool::outputs_on(const Call& call, std::size_t axis) {
    const Sweep s(call, axis);
    const Index size = image_size(call, axis);
    const Index span = s.dilation * (s.kernel - 1) + 1;
    if (std::max(s.before, s.after) > span / 2) {
        refuse_value(call, "padding", "at most half the window");
    }
    const bool ceiling = call.attr("ceil_mode").flag();
    const Index room = size + s.before + s.after - span + (ceiling ? s.stride - 1 : 0);
    if (room < 0) {
        refuse_shape(call, "x",
                     fmt::format("room, with its padding, for a window that spans {}", span));
    }
    const Index last = room / s.stride;
    return ceiling && last * s.stride >= size + s.before ? last : last + 1;
}

Shape sketch_pool_kernel(Sketch& sketch) { return window_sizes(sketch, 2, {2, 3, 3, 1, 5}); }

void sketch_pool(Sketch& sketch, const Shape& kernel, const Shape& dilation, const Values& values) {
    Shape padding = per_axis(sketch, 2, {0, 1, 2});
    Shape shape{sketch.size(), sketch.size(1)};
    for (std::size_t axis = 0; axis < 2; ++axis) {
        padding[axis] = std::min(padding[axis], kernel[axis] / 2);
        // No window may skip over the whole input.
        const Index needed = (kernel[axis] - 1) * dilation[axis] + 1 - 2 * padding[axis];
        shape.push_back(sketch.size(1) + std::max(needed, dilation[axis]) - 1);
    }
    sketch.input("x", shape, values);
    sketch.attribute("kernel", kernel);
    sketch.attribute("padding", padding);
    if (sketch.choice(4) > 0) {
        sketch.attribute("stride", per_axis(sketch, 2, {1, 2, 2, 3, 4}));
    }
}

} // namespace gradcheck
