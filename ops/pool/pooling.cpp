#include "base/core/grid.hpp"
#include "base/core/parallel.hpp"
#include "base/core/rounding.hpp"
#include "ops/pool/windows.hpp"
#include "ops/reduce/maxima.hpp"

#include <fmt/core.h>

namespace gradcheck {
namespace {

using Type = Attribute::Type;

/// A pool's attributes on one axis.
struct Sweep {
    Sweep(const Call& call, std::size_t axis)
        : kernel(call.attr("kernel").integers()[axis]),
          stride(call.attr("stride").integers()[axis]),
          dilation(call.attrs.contains("dilation") ? call.attr("dilation").integers()[axis] : 1),
          before(call.attr("padding").integers()[2 * axis]),
          after(call.attr("padding").integers()[2 * axis + 1]) {}

    Index kernel;
    Index stride;
    Index dilation;
    Index before;
    Index after;
};

class Pool : public PlaneOp {
  public:
    Pool(const char* name, const char* summary, const Attribute& own)
        : PlaneOp({name,
                   "pool",
                   summary,
                   {{"x"}},
                   {{"kernel", Type::integers, {}, "The window's height and width.", true},
                    {"stride", Type::integers, {}, "The kernel if unset."},
                    {"padding", Type::padding, 0, "At most half the window on each side."},
                    {"ceil_mode", Type::flag, false,
                     "Keep a last window that overhangs, if it starts inside the image."},
                    own}}) {}

    void resolve(Call& call) const override {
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

    /// Every tap of every window, of as many planes as are worked on at once.
    [[nodiscard]] double scratch_elements(const Call& call) const override {
        const Shape planes = pieces(call);
        return static_cast<double>(std::min<Index>(planes[0], available_cores())) *
               static_cast<double>(planes[1] * planes[2]) *
               static_cast<double>(Sweep(call, 0).kernel) *
               static_cast<double>(Sweep(call, 1).kernel);
    }

  protected:
    /// For definitions: the elements of x in a piece's window.
    static std::vector<Index> window_of(const Call& call, const Shape& piece) {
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

    /// For kernels: [outputs, taps] on one axis; -1 in the padding, and -2 past it.
    static std::vector<Index> taps_on(const Call& call, std::size_t axis) {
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

    static Windows windows_of(const Call& call) {
        return {call, taps_on(call, 0), taps_on(call, 1)};
    }

  private:
    static Index outputs_on(const Call& call, std::size_t axis) {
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
};

class MaxPool : public Pool {
  public:
    MaxPool()
        : Pool("max_pool2d", "The largest element of each window.",
               {"dilation", Type::integers, 1, "The distance between taps."}) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, ravel(piece, pieces(call)), define_maximum(window_of(call, piece), terms));
    }

    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& call,
                                                       const Tensors& inputs) const override {
        std::vector<std::vector<Place>> all;
        for_each_point(pieces(call), [&](const Shape& piece) {
            add_ties(window_of(call, piece), inputs[0], all);
        });
        return all;
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Windows w = windows_of(call);
        return {Windows::by_planes({in["x"]}, call.outputs[0].shape,
                                   [&](const Arrays& x) { return max(candidates(w, x[0]), 2); })};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Windows w = windows_of(call);
        return {call,
                {{"x", Windows::by_planes({in["x"], gy[0]}, call.shape("x"), [&](const Arrays& x) {
                      return w.scatter(shares(w, x[0]) *
                                       reshape(x[1], {x[1].size(0), w.outputs, 1}));
                  })}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in,
                                              const Arrays& /*gy*/, const Named& v) const override {
        const Windows w = windows_of(call);
        return {Named(call),
                {Windows::by_planes({in["x"], v["x"]}, call.outputs[0].shape, [&](const Arrays& x) {
                    const Array weights = shares(w, x[0]);
                    const Array directions = w.gather(x[1]);
                    return among_tied(sum(weights * directions, {2}), weights, directions);
                })}};
    }

  private:
    static Array candidates(const Windows& w, const Array& x) {
        return where(w.gather(broadcast_to(constant(x, 1), {1, w.pixels})), w.gather(x),
                     constant(x, -infinity));
    }

    static Array shares(const Windows& w, const Array& x) {
        return shares_of_maximum(candidates(w, x), w.sources);
    }
};

class AvgPool : public Pool {
  public:
    AvgPool()
        : Pool("avg_pool2d", "The mean of each window.",
               {"count_include_pad", Type::flag, true,
                "Count the padding, but never an overhang, in the divisor."}) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const std::vector<Index> window = window_of(call, piece);
        Index padded = 1;
        for (std::size_t axis = 0; axis < 2; ++axis) {
            const Sweep s(call, axis);
            padded *= std::min(s.kernel, image_size(call, axis) + s.before + s.after -
                                             piece[axis + 1] * s.stride);
        }
        Real total;
        for (const Index position : window) {
            total += terms.read(0, position);
        }
        terms.add(0, ravel(piece, pieces(call)),
                  total / static_cast<double>(
                              call.attr("count_include_pad").flag() ? padded : std::ssize(window)));
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Windows w = windows_of(call);
        const Array count = divisors(call, in["x"]);
        return {Windows::by_planes({in["x"]}, call.outputs[0].shape, [&](const Arrays& x) {
            return sum(w.gather(x[0]), {2}) / count;
        })};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        const Windows w = windows_of(call);
        const Array count = divisors(call, gy[0]);
        return {call,
                {{"x", Windows::by_planes({gy[0]}, call.shape("x"), [&](const Arrays& g) {
                      return w.scatter(saved(reshape(g[0], {g[0].size(0), w.outputs, 1}) / count));
                  })}}};
    }

  private:
    static Array divisors(const Call& call, const Array& like) {
        const Index least_counted = call.attr("count_include_pad").flag() ? -1 : 0;
        const auto counts_on = [&](std::size_t axis) {
            std::vector<double> counts(result_size(call, axis));
            const Index kernel = Sweep(call, axis).kernel;
            Index tap = 0;
            for (const Index source : taps_on(call, axis)) {
                counts[tap++ / kernel] += source >= least_counted ? 1 : 0;
            }
            return counts;
        };
        const std::vector<double> across = counts_on(1);
        std::vector<double> counts;
        for (const double rows : counts_on(0)) {
            for (const double columns : across) {
                counts.push_back(rows * columns);
            }
        }
        return exact(like, {std::ssize(counts), 1}, counts);
    }
};

const Registered<MaxPool> max_pool2d;
const Registered<AvgPool> avg_pool2d;

} // namespace
} // namespace gradcheck
