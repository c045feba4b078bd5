#include "ops/common/catalogued.hpp"
#include "ops/norm/normalisation.hpp"

namespace gradcheck::batch_norm_op {
namespace {

/// [channels, 1, samples * positions].
class BatchLayout : public NormLayout {
  public:
    explicit BatchLayout(const Shape& shape)
        : NormLayout(1, shape[1]), shape_(shape),
          positions_(element_count(std::span(shape).subspan(2))) {}

    [[nodiscard]] Array rows(const Array& a) const override {
        return reshape(permute(reshape(a, {shape_[0], shape_[1], positions_}), {1, 0, 2}),
                       {shape_[1], 1, shape_[0] * positions_});
    }
    [[nodiscard]] Array restore(const Array& a) const override {
        return reshape(permute(reshape(a, {shape_[1], shape_[0], positions_}), {1, 0, 2}), shape_);
    }
    [[nodiscard]] Array parameter(const Array& a) const override {
        return reshape(a, {shape_[1], 1, 1});
    }

  private:
    Shape shape_;
    Index positions_;
};

class BatchNorm : public Normalisation {
  public:
    BatchNorm()
        : Normalisation(
              {"batch_norm",
               "norm",
               "As `layer_norm`, over all of the batch for each channel; channels are axis 1.",
               {{"x"}, norm_weight, norm_bias},
               {eps_attribute()}}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 2);
        Normalisation::resolve(call);
    }

    /// A channel is a lane, so only that one reads its weight and bias.
    [[nodiscard]] Shape readers(const Call& call, Place input) const override {
        return input.input == 0 ? Normalisation::readers(call, input) : Shape{input.position};
    }

  private:
    [[nodiscard]] std::size_t channel_axis(const Call& /*call*/) const override { return 1; }

    [[nodiscard]] Lanes lanes_of(const Call& call) const override {
        const Shape& shape = call.shape("x");
        return {{shape[0], shape[1], element_count(std::span(shape).subspan(2))}, {0, 2}};
    }

    [[nodiscard]] std::unique_ptr<const NormLayout> layout_of(const Call& call) const override {
        return std::make_unique<const BatchLayout>(call.shape("x"));
    }
};

void recipe(Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.one_of({4, 2, 3, 5}), 1);
    shape[0] += element_count(shape) == shape[1] ? 1 : 0; // Statistics need two samples.
    sketch_norm(sketch, shape, shape[1], true);
}

const Catalogued<BatchNorm> entry(recipe);

} // namespace
} // namespace gradcheck::batch_norm_op
