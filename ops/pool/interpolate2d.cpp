#include "ops/common/catalogued.hpp"
#include "ops/pool/windows.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::interpolate2d_op {
namespace {

bool is_nearest(const Call& call) { return call.attr("mode").word() == "nearest"; }

/// For the kernels: one axis's taps and weights, as [outputs, taps]. `bilinear` has 3 taps: the two
/// pixels around the coordinate, and the one before them.
struct Taps {
    Taps(const Call& call, Index in, Index out, const Array& like) {
        if (is_nearest(call)) {
            for (Index i = 0; i < out; ++i) {
                sources.push_back(i * in / out);
            }
            return;
        }
        const bool corners = call.attr("align_corners").flag();
        const Index unit = corners ? std::max<Index>(out - 1, 1) : 2 * out;
        std::vector<double> numerators;
        std::vector<double> coordinates;
        for (Index i = 0; i < out; ++i) {
            const Index at = corners ? i * (in - 1) : std::max<Index>((2 * i + 1) * in - out, 0);
            const Index left = at / unit;
            const Index past = at % unit;
            // A device whose coordinate falls just short of a pixel reads the one before it too.
            const bool on_pixel = past == 0 && left > 0;
            sources.insert(sources.end(),
                           {on_pixel ? left - 1 : -1, left, std::min(left + 1, in - 1)});
            numerators.insert(numerators.end(),
                              {0, static_cast<double>(unit - past), static_cast<double>(past)});
            coordinates.insert(coordinates.end(), 3, static_cast<double>(left + 1));
        }
        weights = saved(fraction_of(exact(like, {out, 3}, numerators) / static_cast<double>(unit),
                                    exact(like, {out, 3}, coordinates)));
    }

    std::vector<Index> sources;
    Array weights; ///< Absent for the nearest pixel.
};

class Interpolate : public PlaneOp {
  public:
    Interpolate()
        : PlaneOp({"interpolate2d",
                   "pool",
                   "Resizes each plane, without antialiasing. `nearest` reads pixel `floor(i * in "
                   "/ out)`.",
                   {{"x"}},
                   {{"size", Attribute::Type::integers, {}, "The result's height and width.", true},
                    {"mode",
                     Attribute::Type::word,
                     "nearest",
                     "How pixels are read.",
                     false,
                     {"nearest", "bilinear"}},
                    {"align_corners", Attribute::Type::flag, false,
                     "For `bilinear`: line up the corner pixels' centres, not their edges."}}}) {}

    void resolve(Call& call) const override {
        require_image(call);
        if (is_nearest(call) && call.attr("align_corners").flag()) {
            refuse_value(call, "align_corners", "false for the mode \"nearest\"");
        }
        add_result(call, resolve_per_axis(call, "size", 2, 1));
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        Real y;
        for (const auto& [row, down] : neighbours(call, 0, piece[1])) {
            for (const auto& [column, across] : neighbours(call, 1, piece[2])) {
                y += down * across *
                     terms.read(0, (piece[0] * image_size(call, 0) + row) * image_size(call, 1) +
                                       column);
            }
        }
        terms.add(0, ravel(piece, pieces(call)), y);
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Sampling s(call, in["x"]);
        return {Windows::by_planes({in["x"]}, call.outputs[0].shape, [&](const Arrays& x) {
            return sum(s.weighted(s.windows.gather(x[0])), {2});
        })};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& /*in*/,
                                 const Arrays& gy) const override {
        const Sampling s(call, gy[0]);
        return {call, {{"x", Windows::by_planes({gy[0]}, call.shape("x"), [&](const Arrays& g) {
                            return s.windows.scatter(
                                s.weighted(reshape(g[0], {g[0].size(0), s.windows.outputs, 1})));
                        })}}};
    }

  private:
    struct Sampling {
        Sampling(const Call& call, const Array& like)
            : down(call, image_size(call, 0), result_size(call, 0), like),
              across(call, image_size(call, 1), result_size(call, 1), like),
              windows(call, down.sources, across.sources),
              weights(reshape(reshape(down.weights, {result_size(call, 0), 1, 3, 1}) *
                                  reshape(across.weights, {result_size(call, 1), 1, 3}),
                              {windows.outputs, windows.taps})),
              unused(weights ? is_equal(weights, 0) : Array()) {}

        /// Each axis may be a stage of its own. A tap of no weight spreads no infinity or NaN.
        [[nodiscard]] Array weighted(const Array& a) const {
            return weights
                       ? saved(where(unused, where(is_below(abs(a), INFINITY), a, {}), a) * weights)
                       : a;
        }

        Taps down;
        Taps across;
        Windows windows;
        Array weights;
        Array unused;
    };

    /// For the definition: the pixels around output `i` on one axis, with their weights.
    static std::vector<std::pair<Index, Real>> neighbours(const Call& call, std::size_t axis,
                                                          Index i) {
        const auto in = static_cast<double>(image_size(call, axis));
        const auto out = static_cast<double>(result_size(call, axis));
        const auto index = static_cast<double>(i);
        if (is_nearest(call)) {
            return {{static_cast<Index>(index * in / out), 1}};
        }
        Real at = call.attr("align_corners").flag()
                      ? Real(index) * (in - 1) / std::max(out - 1, 1.0)
                      : (Real(index) + 0.5) * in / out - 0.5;
        at = at < 0 ? 0 : at > in - 1 ? in - 1 : at;
        const double left = std::clamp(std::floor(at.rounded()), 0.0, in - 1);
        return {{static_cast<Index>(left), left + 1 - at},
                {static_cast<Index>(std::min(left + 1, in - 1)), at - left}};
    }
};

void recipe(Sketch& sketch) {
    const Shape shape{sketch.size(), sketch.size(1), sketch.size(1), sketch.size(1)};
    sketch.input("x", shape);
    sketch.attribute("size", sketch.choice(4) == 3 ? Shape{2 * shape[2], 2 * shape[3]}
                                                   : sketch.sizes(2, 1));
    const bool bilinear = sketch.choice(3) > 0;
    sketch.attribute("mode", bilinear ? "bilinear" : "nearest");
    sketch.attribute("align_corners", bilinear && sketch.flag());
}

const Catalogued<Interpolate> entry(recipe);

} // namespace
} // namespace gradcheck::interpolate2d_op
