#pragma once

#include "ops/norm/normalisation.hpp"

namespace gradcheck {

/// A norm whose lanes and channels both run along the last axis.
class LastAxisNorm : public Normalisation {
  public:
    using Normalisation::Normalisation;

    void resolve(Call& call) const override;

  private:
    [[nodiscard]] std::size_t channel_axis(const Call& call) const override;
    [[nodiscard]] Lanes lanes_of(const Call& call) const override;
    [[nodiscard]] std::unique_ptr<const NormLayout> layout_of(const Call& call) const override;
};

Recipe last_axis_recipe(bool centres);

} // namespace gradcheck
