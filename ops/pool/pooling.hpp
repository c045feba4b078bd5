#pragma once

#include "ops/pool/windows.hpp"

#include <gradcheck/recipe.hpp>

namespace gradcheck {

/// A pool's attributes on one axis.
struct Sweep {
    Sweep(const Call& call, std::size_t axis);

    Index kernel;
    Index stride;
    Index dilation;
    Index before;
    Index after;
};

/// An op that reduces each window of a plane to one element.
class Pool : public PlaneOp {
  public:
    /// `own` is the one attribute that other pools lack.
    Pool(const char* name, const char* summary, const Attribute& own);

    void resolve(Call& call) const override;

    /// Every tap of every window, of as many planes as are worked on at once.
    [[nodiscard]] double scratch_elements(const Call& call) const override;

  protected:
    /// For definitions: the elements of x in a piece's window.
    static std::vector<Index> window_of(const Call& call, const Shape& piece);

    /// For kernels: [outputs, taps] on one axis; -1 in the padding, and -2 past it.
    static std::vector<Index> taps_on(const Call& call, std::size_t axis);

    static Windows windows_of(const Call& call);

  private:
    static Index outputs_on(const Call& call, std::size_t axis);
};

/// For recipes: a window's height and width.
Shape sketch_pool_kernel(Sketch& sketch);

/// For recipes: an `x` that fits such windows, and their `kernel`, `padding` and `stride`.
void sketch_pool(Sketch& sketch, const Shape& kernel, const Shape& dilation, const Values& values);

} // namespace gradcheck
