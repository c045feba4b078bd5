#pragma once

#include "base/array/error_model.hpp"
#include "base/array/shadow.hpp"
#include "base/array/tensor_cores.hpp"

#include <gradcheck/array.hpp>
#include <gradcheck/call.hpp>

#include <optional>

namespace gradcheck {

class Boundaries;

/// The numbers that a kernel's arrays hold. It outlives every operation on them.
struct Arithmetic {
    enum class Number : std::uint8_t { fp32, fp64, double_double };
    Number number = Number::fp64;
    std::optional<ErrorModel> model;     ///< Errors are tracked if there is one.
    std::optional<Shadow> shadow;        ///< Needs a model.
    Boundaries* boundaries = nullptr;    ///< For a graph.
    std::optional<TensorCoreUnit> cores; ///< They take the products of an arithmetic in fp32.
    /// Large results may be computed only when they are read, which it must then outlive too.
    bool defers = false;

    /// What a device computes in: fp64 for fp64, otherwise fp32.
    static const Arithmetic& plain(DType dtype);
    /// That of the call's widest dtype.
    static const Arithmetic& plain(const Call& call);

    /// At least 29 bits more precise than the dtype.
    static Arithmetic tracked(const ErrorModel& model);

    /// Exact. It may share the tensor's memory. An absent tensor gives an absent array.
    [[nodiscard]] Array load(const Tensor& tensor) const;
    [[nodiscard]] Arrays load(const Tensors& tensors) const;
};

/// A value of this dtype that passes from one node of a graph to the next. If it overflows on the
/// way, its error has no bound.
Array staged(const Array& a, DType dtype);

/// Whether only the analytic kernels' own convention is right exactly on a kink or a tie.
bool holds_to_convention(const Array& a);

/// The arrays of these operands of the call, as autocast may narrow them.
Arrays autocast(const Call& call, const std::vector<Operand>& operands, Arrays arrays);

/// Rounds the array into `target`. An absent array gives zeros.
void store(const Array& array, const Tensor& target, Overflow overflow = Overflow::nan);

} // namespace gradcheck
