#pragma once

#include "base/scalar/double_double.hpp"

#include <gradcheck/real.hpp>
#include <gradcheck/tensor.hpp>

#include <memory>

namespace gradcheck {

/// While it lives, this thread's Reals are evaluated to 50 digits and recorded for reverse-mode
/// differentiation. Every number is dual, so a gradient's tangent is the Hessian times the
/// directions.
class Tape {
  public:
    enum class Mode : std::uint8_t {
        precise,
        dry, ///< fp64 only and nothing recorded: to learn what a definition reads and costs.
    };

    /// A number itself, or its derivative along the inputs' directions.
    enum class Part : std::uint8_t { value, tangent };

    explicit Tape(Mode mode);
    ~Tape();
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;

    /// An input. It outlives `finish_piece`, and its gradient accumulates.
    Real variable(DoubleDouble value, double direction);

    /// Adds `term` to a variable that serves as a total. No derivative flows back through it.
    void add_to(Real total, Real term);

    [[nodiscard]] DoubleDouble evaluate(Real x, Part part) const;

    /// Adds `weight` times x to the scalar that is differentiated.
    void seed(Real x, double weight);

    /// Carries the seeds back to the variables, and forgets every other number.
    void finish_piece();

    [[nodiscard]] DoubleDouble gradient(Real variable, Part part) const;

    /// The work so far, in 50-digit operations of about 0.5 microseconds with their derivatives.
    [[nodiscard]] Index cost() const;

    struct State;

    // For the operators of Real.
    static Real handle(double rounded, std::uint32_t node);
    static std::uint32_t node(Real x) { return x.node_; }
    static bool is_constant(Real x) { return x.node_ == Real::constant; }

  private:
    std::unique_ptr<State> state_;
};

/// `value`, with the derivatives of x.
Real straight_through(Real x, double value);

} // namespace gradcheck
