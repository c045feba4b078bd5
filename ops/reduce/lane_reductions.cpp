// Reductions that are not linear.

#include "ops/common/rows.hpp"
#include "ops/norm/exponentials.hpp"
#include "ops/reduce/maxima.hpp"
#include "ops/reduce/reduction.hpp"

namespace gradcheck {
namespace {

/// y = f(lane). The kernels see a block of lanes as the rows of a matrix.
class LaneReduction : public Op {
  public:
    using Op::Op;

    void resolve(Call& call) const override { resolve_reduction(call); }

    [[nodiscard]] Shape pieces(const Call& call) const override {
        return {reduced_lanes(call).count()};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        terms.add(0, piece[0], definition(call, positions(call, piece[0]), terms));
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return {reduced_lanes(call).lane_of(input.position)};
    }
    [[nodiscard]] Shape writers(const Call& /*call*/, std::size_t /*output*/,
                                Index position) const override {
        return {position};
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Arrays y = by_rows({rows_of(call).matrix(in["x"])}, [&](const Arrays& block) {
            return Arrays{value(call, block[0])};
        });
        return {reshape(y[0], call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        const Rows rows = rows_of(call);
        const Arrays grads =
            by_rows({rows.matrix(in["x"]), rows.column(gy[0])}, [&](const Arrays& block) {
                return Arrays{block[1] * gradient(call, block[0])};
            });
        return {call, {{"x", rows.restore(grads[0])}}};
    }

    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override {
        const Rows rows = rows_of(call);
        const Arrays results =
            by_rows({rows.matrix(in["x"]), rows.column(gy[0]), rows.matrix(v["x"])},
                    [&](const Arrays& block) {
                        return Arrays{block[1] * hessian_times(call, block[0], block[2]),
                                      along(call, block[0], block[2])};
                    });
        return {{call, {{"x", rows.restore(results[0])}}},
                {reshape(results[1], call.outputs[0].shape)}};
    }

  protected:
    static std::vector<Index> positions(const Call& call, Index lane) {
        const Lanes lanes = reduced_lanes(call);
        std::vector<Index> all;
        for (Index step = 0; step < lanes.length(); ++step) {
            all.push_back(lanes.position(lane, step));
        }
        return all;
    }

    static std::vector<Real> read_all(const std::vector<Index>& positions, Terms& terms) {
        std::vector<Real> x;
        for (const Index position : positions) {
            x.push_back(terms.read(0, position));
        }
        return x;
    }

    virtual Real definition(const Call& call, const std::vector<Index>& positions,
                            Terms& terms) const = 0;
    [[nodiscard]] virtual Array value(const Call& call, const Array& x) const = 0;
    [[nodiscard]] virtual Array gradient(const Call& call, const Array& x) const = 0;
    [[nodiscard]] virtual Array hessian_times(const Call& call, const Array& x,
                                              const Array& v) const = 0;
    [[nodiscard]] virtual Array along(const Call& call, const Array& x, const Array& v) const {
        return dot(gradient(call, x), v, {1});
    }

  private:
    static Rows rows_of(const Call& call) {
        return {call.shape("x"), call.attr("axis").integers()};
    }
};

class Max : public LaneReduction {
  public:
    Max()
        : LaneReduction(reduction_info("max", "The largest value over some axes; NaN if any is.")) {
    }

    void resolve(Call& call) const override {
        resolve_reduction(call);
        if (reduced_lanes(call).length() == 0) {
            refuse_shape(call, "x", "at least one element on each reduced axis");
        }
    }

    [[nodiscard]] std::vector<std::vector<Place>> ties(const Call& call,
                                                       const Tensors& inputs) const override {
        std::vector<std::vector<Place>> all;
        for (Index lane = 0; lane < reduced_lanes(call).count(); ++lane) {
            add_ties(positions(call, lane), inputs[0], all);
        }
        return all;
    }

  private:
    Real definition(const Call& /*call*/, const std::vector<Index>& positions,
                    Terms& terms) const override {
        return define_maximum(positions, terms);
    }
    [[nodiscard]] Array value(const Call& /*call*/, const Array& x) const override {
        return max(x, 1);
    }
    [[nodiscard]] Array gradient(const Call& /*call*/, const Array& x) const override {
        return shares_of_maximum(x);
    }
    [[nodiscard]] Array along(const Call& /*call*/, const Array& x, const Array& v) const override {
        const Array shares = shares_of_maximum(x);
        return among_tied(dot(shares, v, {1}), shares, v);
    }
    [[nodiscard]] Array hessian_times(const Call& /*call*/, const Array& /*x*/,
                                      const Array& /*v*/) const override {
        return {};
    }
};

/// Products over a tree of halves, with no division, so that zeros need no care.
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
        return ProductTree::total(x);
    }

    [[nodiscard]] Array gradient(const Call& /*call*/, const Array& x) const override {
        return either(ProductTree::others({x, {}}).value,
                      {[&x] { return saved(ProductTree::total(x)) / x; }});
    }

    [[nodiscard]] Array hessian_times(const Call& call, const Array& x,
                                      const Array& v) const override {
        // Differentiating y / x gives (y / x) (sum(v / x) - v / x).
        const Array tangent = ProductTree::others({x, v}).tangent;
        return either(tangent ? tangent : zeros(x, x.shape()),
                      {[&] { return gradient(call, x) * (sum(v / x, {1}) - v / x); }});
    }
};

class LogSumExp : public LaneReduction {
  public:
    LogSumExp()
        : LaneReduction(reduction_info("logsumexp", "`log(sum(exp(x)))` over some axes.")) {}

  private:
    Real definition(const Call& /*call*/, const std::vector<Index>& positions,
                    Terms& terms) const override {
        return log_sum_exp(read_all(positions, terms));
    }
    [[nodiscard]] Array value(const Call& /*call*/, const Array& x) const override {
        return Exponentials(x).log_sum();
    }
    [[nodiscard]] Array gradient(const Call& /*call*/, const Array& x) const override {
        return saved(Exponentials(x).probabilities());
    }
    [[nodiscard]] Array hessian_times(const Call& call, const Array& x,
                                      const Array& v) const override {
        return softmax_product(gradient(call, x), v);
    }
};

class Var : public LaneReduction {
  public:
    Var() : LaneReduction(describe()) {}

    void resolve(Call& call) const override {
        number_within(call, "correction", -1e308);
        resolve_reduction(call);
    }

  private:
    static OpInfo describe() {
        OpInfo info = reduction_info(
            "var", "The variance over some axes: `sum((x - mean)^2) / (n - correction)`.");
        info.attributes.push_back({"correction", Attribute::Type::number, 1.0,
                                   "1 for the unbiased estimate, 0 for the plain mean."});
        return info;
    }

    static double divisor(const Call& call, Index count) {
        return std::max(static_cast<double>(count) - call.attr("correction").number(), 0.0);
    }

    Real definition(const Call& call, const std::vector<Index>& positions,
                    Terms& terms) const override {
        const std::vector<Real> lane = read_all(positions, terms);
        Real total;
        for (const Real& x : lane) {
            total += x;
        }
        const Real mean = total / static_cast<double>(lane.size());
        Real squares;
        for (const Real& x : lane) {
            squares += (x - mean) * (x - mean);
        }
        const double freedom = static_cast<double>(lane.size()) - call.attr("correction").number();
        return squares / (freedom > 0 ? freedom : 0.0);
    }

    [[nodiscard]] Array value(const Call& call, const Array& x) const override {
        // Scaled first, so that the sum overflows only if the result does.
        const Array deviations = x - mean(x, {1});
        return x.size(1) == 0 ? mean(x, {1})
                              : sum(square(deviations) / divisor(call, x.size(1)), {1});
    }

    [[nodiscard]] Array gradient(const Call& call, const Array& x) const override {
        return saved(x - saved(mean(x, {1}))) * saved(constant(x, 2) / divisor(call, x.size(1)));
    }

    [[nodiscard]] Array hessian_times(const Call& call, const Array& /*x*/,
                                      const Array& v) const override {
        // v may be scaled before it is centred.
        return either(gradient(call, v), {[&] {
                          const Array scaled_first = saved(v * 2 / divisor(call, v.size(1)));
                          return scaled_first - saved(mean(scaled_first, {1}));
                      }});
    }
};

const Registered<Max> max_op;
const Registered<Prod> prod;
const Registered<LogSumExp> logsumexp;
const Registered<Var> var;

} // namespace
} // namespace gradcheck
