#pragma once

#include "ops/common/lanes.hpp"

#include <gradcheck/recipe.hpp>
#include <gradcheck/rules.hpp>

namespace gradcheck {

inline const Port norm_weight{.name = "weight", .optional = true};
inline const Port norm_bias{.name = "bias", .optional = true, .addend = true};

/// The default is PyTorch's, for every norm that centres.
inline Attribute eps_attribute(double fallback = 1e-5) {
    return {"eps", Attribute::Type::number, fallback, "Added under the square root."};
}

/// For kernels: x as [rows, channels, positions], with one row for each pair of statistics.
class NormLayout {
  public:
    virtual ~NormLayout() = default;

    [[nodiscard]] virtual Array rows(const Array& a) const = 0;
    /// The inverse of `rows`.
    [[nodiscard]] virtual Array restore(const Array& a) const = 0;

    /// A weight or a bias, shaped to broadcast over the rows.
    [[nodiscard]] virtual Array parameter(const Array& a) const = 0;
    /// The adjoint of `parameter`, for terms of each element or of each row and channel.
    [[nodiscard]] Array parameter_gradient(const Array& terms) const;

  protected:
    /// The rows run `repeats` times through all the `channels` of x.
    NormLayout(Index repeats, Index channels) : repeats_(repeats), channels_(channels) {}

  private:
    Index repeats_;
    Index channels_;
};

/// y = (x - mean) / sqrt(var + eps) * weight + bias, with statistics for each lane of x and
/// parameters for each channel. A piece is a lane.
class Normalisation : public Op {
  public:
    using Op::Op;

    /// Of an x that has a channel axis: check its rank first.
    void resolve(Call& call) const override;
    [[nodiscard]] Shape pieces(const Call& call) const override;
    void define(const Call& call, const Shape& piece, Terms& terms) const override;
    [[nodiscard]] Shape readers(const Call& call, Place input) const override;
    [[nodiscard]] Shape writers(const Call& call, std::size_t output,
                                Index position) const override;
    [[nodiscard]] Arrays forward(const Call& call, const Named& in) const override;
    [[nodiscard]] Named backward(const Call& call, const Named& in,
                                 const Arrays& gy) const override;
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override;

  protected:
    /// If not, 0 stands for the mean.
    [[nodiscard]] virtual bool centres() const { return true; }

    /// For the rules and the definition: the axis that the parameters run along, and the elements
    /// that share statistics.
    [[nodiscard]] virtual std::size_t channel_axis(const Call& call) const = 0;
    [[nodiscard]] virtual Lanes lanes_of(const Call& call) const = 0;

    [[nodiscard]] virtual std::unique_ptr<const NormLayout> layout_of(const Call& call) const = 0;
};

/// For recipes: the `x`, `weight` and `eps` of a norm, and the `bias` of one that centres.
void sketch_norm(Sketch& sketch, const Shape& shape, Index channels, bool centres);

} // namespace gradcheck
