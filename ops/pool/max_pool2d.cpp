#include "base/core/grid.hpp"
#include "base/core/rounding.hpp"
#include "ops/common/catalogued.hpp"
#include "ops/common/sketching.hpp"
#include "ops/pool/pooling.hpp"
#include "ops/reduce/maxima.hpp"

namespace gradcheck::max_pool2d_op {
namespace {

class MaxPool : public Pool {
  public:
    MaxPool()
        : Pool("max_pool2d", "The largest element of each window.",
               {"dilation", Attribute::Type::integers, 1, "The distance between taps."}) {}

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, ravel(piece, pieces(call)), define_maximum(window_of(call, piece), terms));
    }

    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& call,
                                                       const Tensors& inputs) const override {
        std::vector<std::vector<Place>> all;
        for_each_point(pieces(call), [&](const Shape& piece) {
            add_ties(window_of(call, piece), inputs[0], ravel(piece, pieces(call)), all);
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

void recipe(Sketch& sketch) {
    const Shape kernel = sketch_pool_kernel(sketch);
    const Shape dilation = per_axis(sketch, 2, {1, 1, 2, 3});
    sketch_pool(sketch, kernel, dilation, any_value);
    sketch.attribute("dilation", dilation);
}

const Catalogued<MaxPool> entry(recipe);

} // namespace
} // namespace gradcheck::max_pool2d_op
