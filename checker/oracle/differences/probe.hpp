#pragma once

#include "checker/oracle/differences/ladder.hpp"
#include "checker/run/execute.hpp"

#include <span>
#include <vector>

namespace gradcheck::fd {

/// A derivative as the device has it and as finite differences do.
struct Measurement {
    double got = 0;
    double want = 0;
    double error = 0; ///< Of both. Infinite if no derivative could be found.
    double slack = 0; ///< On a kink, half the range of right values.
    Index kinks = 0;  ///< Results that have a kink, a jump or a domain edge within the steps.

    /// Of a derivative that is not finite, where some result is not either.
    enum class Standing : std::uint8_t {
        judged,         ///< No such result reads its element, so they excuse nothing.
        undecided,      ///< One does or may, and zero times infinity is a matter of convention.
        outside_domain, ///< It makes them so, and no other reads it: there is no derivative.
    };
    Standing standing = Standing::judged;

    [[nodiscard]] double budget() const { return (error_factor * error) + slack; }
    [[nodiscard]] bool resolved() const;
    [[nodiscard]] bool disagrees() const;
    /// The relative error of `got` that would surely disagree.
    [[nodiscard]] double sensitivity() const;
};

/// How far each element moves in one unit of a probe: 0 or plus or minus a power of two.
struct Direction {
    std::vector<double> moves;
    bool relative = false; ///< The moves follow the elements' sizes, so that none may reach zero.
    bool coherent = false; ///< The signs are not random, so errors may add up.
};

/// One derivative of a call, as the gradient of <weights, results(variable)>:
///
///     slot     variable        results     weights
///     grad.x   x               outputs     grad_outputs
///     grad2.x  x               grads       directions
///     jvp.y    y's gradient    grads       directions
class Probe {
  public:
    Probe(Device& device, const Call& call, const Frame& data, const Frame& got, const Slot& slot,
          std::span<const Precision> precisions);

    [[nodiscard]] const std::vector<double>& point() const { return point_; }
    [[nodiscard]] const std::vector<double>& gradient() const { return gradient_; }
    [[nodiscard]] Index result_count() const { return std::ssize(centre_); }
    [[nodiscard]] double largest_step() const { return largest_step_; }

    /// Two runs on the same data give the same results, up to rounding.
    [[nodiscard]] bool repeatable();

    /// The size of an element's steps: a power of two, or 0 for one that cannot move.
    [[nodiscard]] double scale(Index position, bool relative) const;

    /// A disagreement is measured again with other steps, and stands only if they all repeat it.
    Measurement element(Index position);
    double element_sensitivity(Index position);

    /// A `patient` measurement takes more steps, to learn the rounding noise.
    Measurement along(const Direction& direction, bool patient = false);

    /// Whether a slope along these elements could hide in the rounding of most results that read
    /// them, so that finding none says nothing.
    bool drowns(const std::vector<bool>& elements);

  private:
    Measurement::Standing standing_of_non_finite(Index position, bool moves_results);
    Measurement element(Index position, double stride, int patience);
    [[nodiscard]] Tensor& variable();
    void evaluate(const Tensor& at, std::vector<double>& results);
    std::vector<double> gradient_for(std::span<const double> weights);
    [[nodiscard]] Measurement weigh(std::span<const Slope> slopes, std::span<const double> weights,
                                    double first_step, bool coherent) const;
    void measure_gradient_noise();
    [[nodiscard]] double gradient_error(double value, Index position) const;

    const Call& call_;
    Slot slot_;
    Precision precision_;
    std::vector<Violation> violations_;
    std::unique_ptr<Kernel> kernel_;
    Frame frame_;
    Tensor origin_;
    Noise noise_;
    double largest_step_ = 0;
    double smallest_step_ = 0;
    double gradient_roundoff_ = 0;
    double typical_gradient_ = 0;
    bool results_finite_ = true;
    std::vector<double> point_;
    std::vector<double> centre_;
    std::vector<double> weights_;
    std::vector<double> gradient_;
    std::vector<double> gradient_noise_;
    std::vector<double> above_;
    std::vector<double> below_;
};

/// Of the working dtype and those that a derivative passes through. It sets the steps and the
/// noise.
DType coarsest_dtype(const Call& call);

} // namespace gradcheck::fd
