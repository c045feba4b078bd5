#pragma once

#include "base/array/tensor_cores.hpp"
#include "base/scalar/double_double.hpp"

#include <gradcheck/array.hpp>

#include <array>
#include <functional>
#include <optional>

namespace gradcheck {

/// A map F(a, b) whose every result is a sum of products a[i] b[j], such as a matrix product or a
/// convolution. Its error budget comes from the same map, applied to |a| and |b|, a^2 and b^2.
struct Bilinear {
    /// Adds F(a, b) to the third argument.
    template <class T> using Apply = std::function<void(const T*, const T*, T*)>;

    template <class Generic>
    Bilinear(Shape result_shape, Index most_terms, const Generic& apply)
        : shape(std::move(result_shape)), terms(most_terms), on_floats(apply), on_doubles(apply),
          on_double_doubles(apply) {}

    Shape shape;
    Index terms;
    Apply<float> on_floats;
    Apply<double> on_doubles;
    Apply<DoubleDouble> on_double_doubles;
    /// Of each operand, the axis that the sums run along, if there is just one.
    std::array<std::optional<Index>, 2> summed_axes;
    bool separate_rows = false; ///< As in MatmulOptions.
};

/// c += a b, on emulated tensor cores if the arithmetic of `like` has them.
class Multiplier {
  public:
    explicit Multiplier(const Array& like);
    void operator()(const Gemm<float>& gemm) const;
    template <class T> void operator()(const Gemm<T>& gemm) const { multiply_add(gemm); }

  private:
    const TensorCoreUnit* cores_ = nullptr;
};

/// Absent if an operand is.
Array contract(const Bilinear& map, const Array& a, const Array& b);

} // namespace gradcheck
