#include "ops/common/linear_op.hpp"
#include "ops/reduce/reduction.hpp"

namespace gradcheck {
namespace {

class Sum : public LinearOp {
  public:
    Sum(const char* name, const char* summary, bool averages)
        : LinearOp(reduction_info(name, summary, !averages)), averages_(averages) {}

    void resolve(Call& call) const override { resolve_reduction(call); }

    /// A lane and one of its terms. An empty lane still has a piece, since its mean is 0/0.
    [[nodiscard]] Shape pieces(const Call& call) const override {
        const Lanes lanes = reduced_lanes(call);
        return {lanes.count(), std::max<Index>(lanes.length(), 1)};
    }

    void define(const Call& call, const Shape& piece, Terms& terms) const override {
        const Lanes lanes = reduced_lanes(call);
        const Real x = lanes.length() > 0 ? terms.read(0, lanes.position(piece[0], piece[1])) : 0;
        terms.add(0, piece[0], averages_ ? x / static_cast<double>(lanes.length()) : x);
    }

    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        const Lanes lanes = reduced_lanes(call);
        return {lanes.lane_of(input.position), lanes.step_of(input.position)};
    }

    [[nodiscard]] Shape writers(const Call& /*call*/, std::size_t /*output*/,
                                Index position) const override {
        return {position};
    }

    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override {
        const Shape axes = call.attr("axis").integers();
        return {
            reshape(averages_ ? mean(in["x"], axes) : sum(in["x"], axes), call.outputs[0].shape)};
    }

    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override {
        Array g = reshape(gy[0], kept_shape(call));
        if (averages_ && in["x"].size() > g.size()) {
            const Index count = in["x"].size() / g.size();
            g = g / static_cast<double>(count);
        }
        return {call, {{"x", broadcast_to(g, call.shape("x"))}}};
    }

  protected:
    /// Autograd gets the mean's Jacobian by transposing the backward, which divides first.
    [[nodiscard]] Arrays linear_part(const Call& call, const Named& in) const override {
        const Array y = forward(call, in)[0];
        if (!averages_ || in["x"].size() <= y.size()) {
            return {y};
        }
        const Index count = in["x"].size() / y.size();
        const auto divided_first = [&] {
            return reshape(sum(in["x"] / static_cast<double>(count), call.attr("axis").integers()),
                           y.shape());
        };
        return {either(y, {divided_first})};
    }

  private:
    bool averages_;
};

const Registered<Sum> sum_op("sum", "The sum over some axes.", false);
const Registered<Sum> mean_op("mean", "The mean over some axes.", true);

} // namespace
} // namespace gradcheck
