#include "ops/common/catalogued.hpp"
#include "ops/pool/pooling.hpp"

#include <algorithm>

namespace gradcheck::avg_pool2d_op {
namespace {

class AvgPool : public Pool {
  public:
    AvgPool()
        : Pool("avg_pool2d", "The mean of each window.",
               {"count_include_pad", Attribute::Type::flag, true,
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

void recipe(Sketch& sketch) { sketch_pool(sketch, sketch_pool_kernel(sketch), {1, 1}, {}); }

const Catalogued<AvgPool> entry(recipe);

} // namespace
} // namespace gradcheck::avg_pool2d_op
