#pragma once

#include "ops/product/product_op.hpp"

#include <gradcheck/recipe.hpp>

namespace gradcheck {

struct Geometry;

/// The words for the two layouts of x and y, such as "NCHW" and "NHWC".
struct LayoutNames {
    const char* channels_first;
    const char* channels_last;
};

OpInfo convolution_info(const char* name, const char* summary, LayoutNames layouts);

/// A convolution with as many spatial axes as its layouts name.
class Convolution : public ProductOp {
  public:
    /// Of `convolution_info`.
    explicit Convolution(const OpInfo& info);

    void resolve(Call& call) const override;

    /// An element of y, channels first, and a term: an input channel of its group, or last the
    /// bias.
    [[nodiscard]] Shape pieces(const Call& call) const override;
    void define(const Call& call, const Shape& piece, Terms& terms) const override;
    [[nodiscard]] Shape readers(const Call& call, Place input) const override;
    [[nodiscard]] Shape writers(const Call& call, std::size_t output,
                                Index position) const override;

  private:
    [[nodiscard]] Shape same_padding(const Geometry& g) const;

    [[nodiscard]] Array to_channels_first(const Geometry& g, const Array& a) const;

    [[nodiscard]] Array to_layout(const Geometry& g, const Array& flat, const Shape& shape) const;

    [[nodiscard]] Array product(const Call& call, const Array& x, const Array& w) const override;
    [[nodiscard]] Array first_adjoint(const Call& call, const Array& gy,
                                      const Array& w) const override;
    [[nodiscard]] Array second_adjoint(const Call& call, const Array& gy,
                                       const Array& x) const override;
    [[nodiscard]] Index terms(const Call& call) const override;
    [[nodiscard]] Shape bias_shape(const Call& call) const override;

    std::size_t axes_;
};

/// For recipes: how many groups there are, and the channels of one.
struct ChannelGroups {
    Index count;
    Index in;
    Index out;
};

/// Each with one input channel.
ChannelGroups depthwise_groups(Sketch& sketch);
ChannelGroups some_groups(Sketch& sketch);

/// For recipes: all of a case but its `groups`, which are returned.
ChannelGroups sketch_convolution(Sketch& sketch, LayoutNames layouts,
                                 ChannelGroups (*choose_groups)(Sketch&));

/// With `groups` as an attribute.
Recipe convolution_recipe(LayoutNames layouts);

} // namespace gradcheck
