#include "ops/common/catalogued.hpp"
#include "ops/reduce/lane_reduction.hpp"

namespace gradcheck::prod_op {
namespace {

/// Products over a tree of halves, with no division, so that zeros need no care. Their roundings do
/// not average out: equal factors round alike, and in (1 + a)(1 - b) a tiny -ab breaks every tie
/// downward.
class ProductTree {
  public:
    /// A number and its derivative along a direction.
    struct Dual {
        Array value;
        Array tangent;
    };

    /// Each element's product of all the others in its row.
    static Dual others(const Dual& x) {
        const Index length = x.value.size(1);
        if (length <= 1) {
            return {ones(x.value, length), {}};
        }
        const auto [left, right] = halves(x);
        const Dual outer = others(times(left, right));
        const Dual for_left = times(outer, right);
        const Dual for_right = times(outer, left);
        const auto join = [length](const Array& a, const Array& b) {
            return a ? slice(concat({a, b}, 1), 1, 0, length) : a;
        };
        return {join(for_left.value, for_right.value), join(for_left.tangent, for_right.tangent)};
    }

    static Array total(const Array& x) {
        if (x.size(1) <= 1) {
            return x.size(1) == 1 ? x : ones(x, 1);
        }
        const auto [left, right] = halves({x, {}});
        return total(left.value * right.value);
    }

  private:
    static Array ones(const Array& like, Index length) {
        return broadcast_to(constant(like, 1), {like.size(0), length});
    }

    static Dual times(const Dual& a, const Dual& b) {
        return {a.value * b.value, a.value * b.tangent + a.tangent * b.value};
    }

    /// An odd row is padded with a 1.
    static std::pair<Dual, Dual> halves(const Dual& x) {
        const Index length = x.value.size(1);
        const Index half = (length + 1) / 2;
        const Array padding = ones(x.value, 2 * half - length);
        const Array value = concat({x.value, padding}, 1);
        const Array tangent =
            x.tangent ? concat({x.tangent, zeros(padding, padding.shape())}, 1) : Array();
        return {{slice(value, 1, 0, half), slice(tangent, 1, 0, half)},
                {slice(value, 1, half, half), slice(tangent, 1, half, half)}};
    }
};

class Prod : public LaneReduction {
  public:
    Prod() : LaneReduction(reduction_info("prod", "The product over some axes.")) {}

  private:
    Real definition(const Call& /*call*/, const std::vector<Index>& positions,
                    Terms& terms) const override {
        Real product = 1;
        for (const Real& x : read_all(positions, terms)) {
            product *= x;
        }
        return product;
    }

    [[nodiscard]] Array value(const Call& /*call*/, const Array& x) const override {
        return leaning(ProductTree::total(x));
    }

    [[nodiscard]] Array gradient(const Call& call, const Array& x) const override {
        return either(leaning(ProductTree::others({x, {}}).value),
                      {[&] { return saved(value(call, x)) / x; }});
    }

    [[nodiscard]] Array hessian_times(const Call& call, const Array& x,
                                      const Array& v) const override {
        // Differentiating y / x gives (y / x) (sum(v / x) - v / x).
        const Array tangent = leaning(ProductTree::others({x, v}).tangent);
        return either(tangent ? tangent : zeros(x, x.shape()),
                      {[&] { return gradient(call, x) * (sum(v / x, {1}) - v / x); }});
    }
};

/// Factors within 2 keep the product of a short lane in range.
void recipe(Sketch& sketch) { sketch_reduction(sketch, 0, {.least = -2, .most = 2}); }

const Catalogued<Prod> entry(recipe);

} // namespace
} // namespace gradcheck::prod_op
