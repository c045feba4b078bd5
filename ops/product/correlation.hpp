#pragma once

#include <gradcheck/array.hpp>

#include <array>

namespace gradcheck {

/// The three products of a grouped convolution, with channels first and three spatial axes, of
/// which the leading ones may have size 1. The image is [batch, groups * inputs, image...], the
/// kernel [groups * outputs, inputs, kernel...], the result [batch, groups * outputs, result...].
struct Correlation {
    using Axes = std::array<Index, 3>;

    Index batch = 1;
    Index groups = 1;
    Index inputs = 1; ///< Channels of one group.
    Index outputs = 1;
    Axes image{1, 1, 1};
    Axes kernel{1, 1, 1};
    Axes result{1, 1, 1};
    Axes stride{1, 1, 1};
    Axes dilation{1, 1, 1};
    Axes before{0, 0, 0}; ///< Padding.

    /// Each returns a flat array.
    [[nodiscard]] Array forward(const Array& x, const Array& w) const;
    [[nodiscard]] Array image_gradient(const Array& gy, const Array& w) const;
    [[nodiscard]] Array kernel_gradient(const Array& gy, const Array& x) const;
};

} // namespace gradcheck
