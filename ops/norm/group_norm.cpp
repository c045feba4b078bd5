#include "ops/common/catalogued.hpp"
#include "ops/norm/normalisation.hpp"

#include <fmt/core.h>

namespace gradcheck::group_norm_op {
namespace {

/// [samples * groups, the channels of a group, positions].
class GroupLayout : public NormLayout {
  public:
    GroupLayout(const Shape& shape, Index groups)
        : NormLayout(shape[0], shape[1]), shape_(shape),
          rows_{shape[0] * groups, shape[1] / groups, element_count(std::span(shape).subspan(2))} {}

    [[nodiscard]] Array rows(const Array& a) const override { return reshape(a, rows_); }
    [[nodiscard]] Array restore(const Array& a) const override { return reshape(a, shape_); }
    [[nodiscard]] Array parameter(const Array& a) const override {
        return reshape(broadcast_to(a, {shape_[0], shape_[1]}), {rows_[0], rows_[1], 1});
    }

  private:
    Shape shape_;
    Shape rows_;
};

class GroupNorm : public Normalisation {
  public:
    GroupNorm()
        : Normalisation(
              {"group_norm",
               "norm",
               "As `layer_norm`, over each sample's groups of channels; channels are axis 1.",
               {{"x"}, norm_weight, norm_bias},
               {{"groups",
                 Attribute::Type::integer,
                 {},
                 "Sets of channels that share statistics.",
                 true},
                eps_attribute()}}) {}

    void resolve(Call& call) const override {
        require_rank(call, "x", 2);
        Normalisation::resolve(call);
        if (groups(call) < 1) {
            refuse_value(call, "groups", "at least 1");
        }
        if (call.shape("x")[1] % groups(call) != 0) {
            refuse_shape(call, "x",
                         fmt::format("channels that divide into {} groups", groups(call)));
        }
    }

  private:
    static Index groups(const Call& call) { return call.attr("groups").integer(); }

    [[nodiscard]] std::size_t channel_axis(const Call& /*call*/) const override { return 1; }

    [[nodiscard]] Lanes lanes_of(const Call& call) const override {
        const Shape& shape = call.shape("x");
        const Index positions = element_count(std::span(shape).subspan(2));
        return {{shape[0], groups(call), shape[1] / groups(call) * positions}, {2}};
    }

    [[nodiscard]] std::unique_ptr<const NormLayout> layout_of(const Call& call) const override {
        return std::make_unique<const GroupLayout>(call.shape("x"), groups(call));
    }
};

void recipe(Sketch& sketch) {
    Shape shape = sketch.sizes(sketch.one_of({4, 3, 2, 5}), 1);
    const Index groups = sketch.choice(5) == 4 ? sketch.size(1) : sketch.one_of({2, 1, 3});
    shape[1] *= groups;
    sketch.attribute("groups", groups);
    sketch_norm(sketch, shape, shape[1], true);
}

const Catalogued<GroupNorm> entry(recipe);

} // namespace
} // namespace gradcheck::group_norm_op
