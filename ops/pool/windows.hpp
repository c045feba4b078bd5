#pragma once

#include <gradcheck/rules.hpp>

namespace gradcheck {

/// For kernels: the pixels that each element of a result's plane reads, as [outputs, taps].
struct Windows {
    /// Each argument is the [outputs, taps] of one axis, negative outside the image.
    Windows(const Call& call, const std::vector<Index>& rows, const std::vector<Index>& columns);

    /// [planes, pixels] to [planes, outputs, taps], with zeros outside; and its adjoint.
    [[nodiscard]] Array gather(const Array& x) const;
    [[nodiscard]] Array scatter(const Array& terms) const;

    /// Runs `body` on blocks of the operands' planes, each as [planes, pixels or outputs], and
    /// gives its one result the shape asked for.
    static Array by_planes(Arrays operands, const Shape& shape,
                           const std::function<Array(const Arrays&)>& body);

    Index pixels;
    Index outputs;
    Index taps;
    std::vector<Index> sources;
};

/// An op on the planes of an image `[N, C, H, W]` or `[C, H, W]`, defined element by element.
class PlaneOp : public Op {
  public:
    using Op::Op;

    /// A plane, a row and a column of y.
    [[nodiscard]] Shape pieces(const Call& call) const override;
    [[nodiscard]] Shape readers(const Call& call, Place input) const override;
    [[nodiscard]] Shape writers(const Call& call, std::size_t output,
                                Index position) const override;

    /// That of an op which is linear in x.
    [[nodiscard]] SecondOrder double_backward(const Call& call, const Named& in, const Arrays& gy,
                                              const Named& v) const override;

  protected:
    /// Of x and of y; axis 0 is the height.
    static Index image_size(const Call& call, std::size_t axis) {
        return call.shape("x").rbegin()[1 - axis];
    }
    static Index result_size(const Call& call, std::size_t axis) {
        return call.outputs[0].shape.rbegin()[1 - axis];
    }

    static void require_image(const Call& call);
    static void add_result(Call& call, const Shape& size);
};

} // namespace gradcheck
