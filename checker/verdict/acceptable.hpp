#pragma once

#include "base/core/dtype_table.hpp"
#include "base/scalar/double_double.hpp"
#include "checker/data/draws.hpp"
#include "checker/verdict/bounds.hpp"

#include <gradcheck/op.hpp>
#include <gradcheck/policy.hpp>

#include <array>
#include <functional>
#include <span>

// What an oracle says is acceptable. The parts that are functions are costly and seldom needed, so
// a rule asks for them.

namespace gradcheck {

namespace fd {
class Probe;
}

enum class NumberKind : std::uint8_t { finite, plus_infinity, minus_infinity, nan };

inline NumberKind kind_of(double x) {
    using enum NumberKind;
    return std::isnan(x) ? nan : !std::isinf(x) ? finite : x > 0 ? plus_infinity : minus_infinity;
}

/// What an element may be, other than a number of its truth's kind.
struct Leeway {
    /// It is formed from an output that overflowed, so an infinity of the truth's sign is right.
    bool reads_overflow = false;
    /// By NumberKind: why a result of that kind is neither right nor wrong. Null if it is wrong.
    std::array<const char*, 4> undecided{};

    [[nodiscard]] const char*& about(NumberKind kind) {
        return undecided.at(static_cast<std::size_t>(kind));
    }
};

/// Why an oracle cannot speak of a tensor.
struct Obstacle {
    std::string reason;
    bool inherent = false; ///< No data would help: the tensor is unsupported, not inconclusive.
};

/// No Acceptable::noise_limit is below this.
inline constexpr double least_noise_limit = 1.5;

/// One tensor. It has bounds, or a probe, or an obstacle.
struct Acceptable {
    Slot slot;
    Precision precision;
    TensorBounds bounds;
    /// For each of these positions. Unset: there is none.
    std::function<std::vector<Leeway>(std::span<const Index>)> leeway;
    /// Finite differences, which find bounds one element or direction at a time.
    std::function<std::unique_ptr<fd::Probe>()> probe;
    std::optional<Obstacle> obstacle;
    /// Whatever the precision says of the working dtype.
    bool keeps_subnormals = false;
    /// The rms of error over deviation that a right kernel stays under. Unset: nothing is known.
    std::function<double()> noise_limit;
    /// Whether it may have passed through this 16-bit dtype. Unset: the tier and the shadows say.
    std::function<bool(DType)> may_be_narrow;

    [[nodiscard]] bool has_bounds() const { return !probe && !obstacle; }
};

/// With nothing said of it yet. That bf16 or fp32 may be flushed says nothing of fp16 or fp8.
inline Acceptable blank_acceptable(const Slot& slot, DType working, const Precision& precision) {
    return {.slot = slot,
            .precision = precision,
            .keeps_subnormals =
                slot.dtype != working && is_floating(slot.dtype) && !has_wide_range(slot.dtype)};
}

/// Inputs whose gradients are right only together.
struct Ties {
    /// The pass's tensors if every tie shares equally.
    std::vector<Acceptable> even;

    /// Tied inputs that share `amount`, which is NaN if the op does not say.
    struct Set {
        std::vector<Place> places;
        double amount = 0;
    };
    std::vector<Set> sets;

    /// Behind other nodes of a graph there are no sets. But a right gradient g has <g, v> =
    /// <gy, J v> for some right Jacobian J, and `along` gives the range of that for directions v.
    struct Range {
        DoubleDouble middle;
        double radius = 0;
    };
    std::function<Range(const Tensors&)> along;
    std::vector<Acceptable> largest; ///< Then also the tensors if every share is whole.
};

/// Runs of the pass as right devices might have rounded it.
struct Shadows {
    /// The first `aligned` round on the dtype's own grid, and so show what leans on this very data.
    /// The others round on grids stretched at random, and show what averages out.
    int aligned = 0;
    int count = 0;
    std::function<std::vector<Acceptable>(int)> run;
    /// The pass's tensors with only the errors that no shadow has, such as the accumulator's.
    std::function<std::vector<Acceptable>()> remainder;
};

/// One pass.
struct Expectation {
    std::vector<Acceptable> tensors;
    std::vector<Drawn> draws; ///< What the device drew, on which the tensors are conditional.
    std::function<Ties()> ties;
    std::optional<Shadows> shadows;
    std::vector<std::string> omissions; ///< What this data leaves unchecked.
    DType working = DType::fp64;
};

} // namespace gradcheck
