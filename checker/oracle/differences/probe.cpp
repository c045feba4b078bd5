#include "checker/oracle/differences/probe.hpp"

#include "base/array/error_model.hpp"
#include "base/core/dtype_table.hpp"
#include "base/core/rounding.hpp"

#include <algorithm>

namespace gradcheck::fd {
namespace {

constexpr int most_steps = 64;
constexpr int patient_fits = 4;
/// These share no period with powers of two, nor with each other.
constexpr std::array confirming_strides{0.9173, 0.7937, 0.6781};

/// Joins the tensors of the differentiated operands.
void gather(const Tensors& tensors, const std::vector<Operand>& operands,
            std::vector<double>& values) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].differentiated) {
            const auto size = static_cast<std::size_t>(tensors[i].size());
            values.resize(std::max(values.size(), count + size));
            tensors[i].read(0, std::span(values).subspan(count, size));
            count += size;
        }
    }
}

/// The median size of the finite elements that are not zero, from a sample.
double typical_size(std::span<const double> values) {
    std::vector<double> sizes;
    for (std::size_t i = 0; i < values.size(); i += (values.size() / 4096) | 1U) {
        if (values[i] != 0 && is_finite(values[i])) {
            sizes.push_back(std::abs(values[i]));
        }
    }
    const auto middle = sizes.begin() + (std::ssize(sizes) / 2);
    std::nth_element(sizes.begin(), middle, sizes.end());
    return sizes.empty() ? 0 : *middle;
}

double typical_size(const Tensors& tensors, const std::vector<Operand>& operands) {
    std::vector<double> values;
    gather(tensors, operands, values);
    return typical_size(values);
}

double inner_roundoff(const Precision& precision) {
    return std::max({format_of(precision.accumulator).unit_roundoff,
                     precision.operand_bits > 0 ? std::ldexp(1.0, -precision.operand_bits) : 0,
                     precision.fast_math ? fast_tanh_error : 0});
}

/// Moves each element by `steps` times its own few ulps, which is exact in this direction.
Tensor toward_zero(const Tensor& tensor, int steps) {
    const Format& format = format_of(tensor.dtype());
    const std::uint64_t most_ulps = std::uint64_t{1} << static_cast<unsigned>(format.bits / 5);
    std::vector<double> values = tensor.values();
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (is_finite(values[i]) && std::abs(values[i]) >= format.smallest_normal) {
            const auto ulps = static_cast<double>(1 + ((i * 0x9e37'79b9U >> 16U) % most_ulps));
            values[i] -= std::copysign(steps * ulps * ulp(format, values[i]), values[i]);
        }
    }
    return Tensor::from_values(tensor.dtype(), tensor.shape(), values);
}

/// The root of a sum of squares, without overflow or underflow.
class Norm {
  public:
    void add(double term) {
        const double size = std::abs(term);
        if (size > largest_) {
            squares_ = 1 + (squares_ * (largest_ / size) * (largest_ / size));
            largest_ = size;
        } else if (size > 0) {
            squares_ += (size / largest_) * (size / largest_);
        }
    }
    [[nodiscard]] double value() const { return largest_ * std::sqrt(squares_); }
    [[nodiscard]] double largest() const { return largest_; }

  private:
    double largest_ = 0;
    double squares_ = 0;
};

/// Errors of known size and unknown sign, each times a weight. They add as independent ones do,
/// unless the weights share a sign or the probe was aimed to make the terms agree.
class ErrorSum {
  public:
    void add(double weight, double error) {
        norm_.add(weight * error);
        signed_ += weight * error;
        absolute_ += std::abs(weight * error);
    }
    [[nodiscard]] double value(bool coherent) const {
        return coherent ? absolute_ : std::max(norm_.value(), std::abs(signed_) - norm_.value());
    }

  private:
    Norm norm_;
    double signed_ = 0;
    double absolute_ = 0;
};

} // namespace

DType coarsest_dtype(const Call& call) {
    DType coarsest = call.dtype;
    for (const auto* operands : {&call.inputs, &call.outputs}) {
        for (const Operand& operand : *operands) {
            coarsest = operand.differentiated && is_wider(coarsest, operand.dtype) ? operand.dtype
                                                                                   : coarsest;
        }
    }
    for (const Node& node : call.nodes) {
        const DType inner = coarsest_dtype(node.call);
        coarsest = is_wider(coarsest, inner) ? inner : coarsest;
    }
    return coarsest;
}

bool Measurement::resolved() const { return is_finite(error) && is_finite(want); }

bool Measurement::disagrees() const { return resolved() && !(std::abs(got - want) <= budget()); }

double Measurement::sensitivity() const {
    // The margin is for the budget, which grows with `got`, and for the rounding of a wrong value.
    return resolved() && got != 0 ? 1.2 * (budget() + std::abs(got - want)) / std::abs(got)
                                  : infinity;
}

Probe::Probe(Device& device, const Call& call, const Frame& data, const Frame& got,
             const Slot& slot, std::span<const Precision> precisions)
    : call_(call), slot_(slot), precision_(precisions[slot.order]),
      kernel_(checked_kernel(device, call, violations_)), frame_(data), origin_(variable()),
      point_(origin_.values()), gradient_(got[slot].values()) {
    const bool second = slot.order == 2;
    const auto& operands = second ? call.inputs : call.outputs;
    gather(second ? got.grads : got.outputs, operands, centre_);
    gather(second ? data.directions : data.grad_outputs, operands, weights_);
    const Format& format = format_of(coarsest_dtype(call));
    noise_ = {format, inner_roundoff(precisions[slot.order - 1]), typical_size(centre_),
              second ? typical_size(got.outputs, call.outputs) *
                           typical_size(data.grad_outputs, call.outputs)
                     : 0};
    const double roundoff = noise_.roundoff();
    // Extrapolation from steps 4h, 2h and h leaves h^6 of truncation and u / h of rounding, which
    // balance at h = u^(1/7). Below 4u a step is a few ulps, and all rounding.
    largest_step_ = binade(4 * std::pow(roundoff, 1.0 / 7));
    smallest_step_ = 4 * roundoff;

    kernel_->run(0, frame_);
    for (std::size_t i = 0; i < centre_.size(); ++i) {
        if (!is_finite(centre_[i])) {
            weights_[i] = 0;
            results_finite_ = false;
        }
    }
    if (!results_finite_) {
        gradient_ = gradient_for(weights_);
    }

    // An element of the gradient sums about `terms` products of a few roundings each. By tier, it
    // may also pass through storage: a saved value, each operation, and partial sums besides.
    const double terms = static_cast<double>(centre_.size()) / static_cast<double>(point_.size());
    constexpr std::array storage_roundings{0.0, 1.0, 2.0, 4.0};
    gradient_roundoff_ =
        (inner_roundoff(precision_) * (4 + std::sqrt(terms))) +
        (format.unit_roundoff * storage_roundings.at(static_cast<std::size_t>(precision_.tier)));
    typical_gradient_ = typical_size(gradient_);
    measure_gradient_noise();
}

// Along a line of points a few ulps apart, the gradient's second differences are all rounding.
void Probe::measure_gradient_noise() {
    constexpr int points = 6;
    std::array<std::vector<double>, 3> recent;
    gradient_noise_.assign(gradient_.size(), 0);
    for (int point = 1; point <= points; ++point) {
        Frame frame = frame_;
        for (Tensors* list : {&frame.inputs, &frame.grad_outputs, &frame.directions}) {
            for (std::size_t i = 0; i < list->size(); ++i) {
                if ((*list)[i] && (list != &frame.inputs || call_.inputs[i].differentiated)) {
                    (*list)[i] = toward_zero((*list)[i], point);
                }
            }
        }
        for (int pass = 0; pass <= slot_.order; ++pass) {
            kernel_->run(pass, frame);
        }
        recent = {std::move(recent[1]), std::move(recent[2]), frame[slot_].values()};
        for (std::size_t i = 0; i < recent[0].size(); ++i) {
            // With weights 1, -2 and 1, it is sqrt(6) deviations: about 3 for the largest of four.
            const double difference = std::abs(recent[0][i] - (2 * recent[1][i]) + recent[2][i]);
            // Anything far beyond rounding is a kink or a fault.
            const double most =
                2 * noise_.share() * std::max(std::abs(gradient_[i]), typical_gradient_);
            if (is_finite(difference + most)) {
                gradient_noise_[i] = std::max(gradient_noise_[i], std::min(difference / 3, most));
            }
        }
    }
    kernel_->run(0, frame_);
}

Tensor& Probe::variable() {
    return (slot_.kind == Slot::Kind::jvp ? frame_.grad_outputs : frame_.inputs)[slot_.operand];
}

void Probe::evaluate(const Tensor& at, std::vector<double>& results) {
    variable() = at;
    if (slot_.kind != Slot::Kind::jvp) {
        kernel_->run(0, frame_);
    }
    if (slot_.order == 2) {
        kernel_->run(1, frame_);
        gather(frame_.grads, call_.inputs, results);
    } else {
        gather(frame_.outputs, call_.outputs, results);
    }
    violations_.clear(); // The memory rule is for the runs on the data that was asked about.
}

std::vector<double> Probe::gradient_for(std::span<const double> weights) {
    variable() = origin_;
    Frame frame = frame_;
    const bool second = slot_.order == 2;
    const auto& operands = second ? call_.inputs : call_.outputs;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].differentiated) {
            Tensor& tensor = (second ? frame.directions : frame.grad_outputs)[i];
            tensor =
                Tensor::from_values(tensor.dtype(), tensor.shape(), weights.first(tensor.size()));
            weights = weights.subspan(tensor.size());
        }
    }
    for (int pass = 0; pass <= slot_.order; ++pass) {
        kernel_->run(pass, frame);
    }
    return frame[slot_].values();
}

bool Probe::repeatable() {
    evaluate(origin_, above_);
    for (std::size_t i = 0; i < centre_.size(); ++i) {
        if (std::abs(above_[i] - centre_[i]) > noise_.ceiling(std::abs(centre_[i])) ||
            is_finite(above_[i]) != is_finite(centre_[i])) {
            return false;
        }
    }
    return true;
}

double Probe::scale(Index position, bool relative) const {
    const double x = point_[position];
    if (!is_finite(x) || (relative && std::abs(x) < noise_.format.smallest_normal)) {
        return 0;
    }
    return relative ? binade(x) : std::max(1.0, binade(x));
}

double Probe::gradient_error(double value, Index position) const {
    const double size = is_finite(value) ? std::abs(value) : 0;
    const double spacing = ulp(noise_.format, size);
    const double flushed = precision_.flush_to_zero ? format_of(call_.dtype).smallest_normal : 0;
    const Tolerance plain = precision_.tolerance.value_or(Tolerance{});
    const double modelled =
        (rounding_deviation * spacing) + (gradient_roundoff_ * std::max(size, typical_gradient_));
    return std::max(modelled, gradient_noise_[position]) + flushed +
           ((plain.atol + (plain.rtol * size) + (plain.ulp * spacing)) / error_factor);
}

Measurement Probe::weigh(std::span<const Slope> slopes, std::span<const double> weights,
                         double first_step, bool coherent) const {
    Measurement sum;
    ErrorSum error;
    double guessed = 0;
    for (const Slope& slope : slopes) {
        if (const double weight = weights[slope.position]; weight != 0) {
            sum.want += weight * slope.value;
            sum.slack += std::abs(weight) * slope.slack;
            sum.kinks += static_cast<Index>(slope.on_kink);
            error.add(weight, slope.error);
            guessed = std::max(guessed, std::abs(weight) * slope.guessed);
        }
    }
    // A result that stood still may have moved by less than its rounding. If many had, some would
    // have shown it, so the largest stands for them all unless none moved.
    Norm still;
    for (std::size_t i = 0; i < centre_.size() && slopes.size() < centre_.size(); ++i) {
        if (weights[i] != 0) {
            still.add(weights[i] * noise_.rounding(std::abs(centre_[i])));
        }
    }
    // Among many results, guesses that are too small and too large even out; one alone needs room.
    sum.error = error.value(coherent) + (2 * guessed) +
                ((slopes.empty() ? still.value() : still.largest()) / first_step);
    return sum;
}

Measurement Probe::element(Index position, double stride, int patience) {
    const double x = point_[position];
    const double first_step = stride * largest_step_ * scale(position, false);
    const double last_step =
        std::max(smallest_step_ * (x == 0 ? 1 : scale(position, true)), 2 * noise_.format.smallest);
    Ladder ladder(centre_, noise_, patience);
    const auto side = [&](double step, std::vector<double>& results) {
        const Tensor moved = origin_.clone();
        moved.set(position, x + step);
        evaluate(moved, results);
        return Ladder::Side{results, step / (moved.at(position) - x)};
    };
    for (int i = 0; i < most_steps && std::ldexp(first_step, -i) >= last_step && !ladder.settled();
         ++i) {
        const double step = std::ldexp(first_step, -i);
        const Ladder::Side above = side(step, above_);
        ladder.descend(step, above, side(-step, below_));
    }
    const std::vector<Slope> slopes = ladder.slopes();
    Measurement measured = weigh(slopes, weights_, first_step, false);
    measured.got = gradient_[position];
    measured.error += gradient_error(measured.got, position);
    if (!is_finite(measured.got) && !results_finite_) {
        measured.standing = standing_of_non_finite(position, !slopes.empty());
    }
    const bool overflows = std::isinf(measured.got) && measured.got * measured.want > 0 &&
                           std::abs(measured.want) + measured.budget() > noise_.format.largest;
    if (overflows || first_step == 0 || measured.standing != Measurement::Standing::judged) {
        measured.error = infinity;
    }
    return measured;
}

Measurement Probe::element(Index position) {
    Measurement measured = element(position, 1, 1);
    for (const double stride : confirming_strides) {
        if (measured.disagrees()) {
            measured = element(position, stride, patient_fits);
        }
    }
    return measured;
}

double Probe::element_sensitivity(Index position) {
    double sensitivity = element(position, 1, 1).sensitivity();
    for (const double stride : confirming_strides) {
        sensitivity = std::max(sensitivity, element(position, stride, patient_fits).sensitivity());
    }
    return sensitivity;
}

Measurement Probe::along(const Direction& direction, bool patient) {
    const double first_step = direction.relative ? std::min(largest_step_, 0.5) : largest_step_;
    Ladder ladder(centre_, noise_, patient ? patient_fits : 1);
    std::vector<double> moved(point_.size());
    const auto side = [&](double step, std::vector<double>& results) {
        for (std::size_t i = 0; i < moved.size(); ++i) {
            moved[i] =
                direction.moves[i] == 0 ? point_[i] : point_[i] + (step * direction.moves[i]);
        }
        evaluate(Tensor::from_values(origin_.dtype(), origin_.shape(), moved), results);
        return Ladder::Side{results};
    };
    const double last_step = std::max(smallest_step_, 0x1p-32);
    for (int i = 0; std::ldexp(first_step, -i) >= last_step && !ladder.settled(); ++i) {
        const double step = std::ldexp(first_step, -i);
        const Ladder::Side above = side(step, above_);
        ladder.descend(step, above, side(-step, below_));
    }

    // A result with no derivative would spoil the sum, and so would a few on kinks. The device is
    // asked again with no weight on them.
    const std::vector<Slope> slopes = ladder.slopes();
    const auto on_kink = [](const Slope& slope) { return slope.on_kink; };
    const bool few_kinks =
        2 * std::count_if(slopes.begin(), slopes.end(), on_kink) < std::ssize(slopes);
    std::vector<double> weights = weights_;
    Index dropped = 0;
    for (const Slope& slope : slopes) {
        if (!is_finite(slope.error) || (few_kinks && slope.on_kink)) {
            weights[slope.position] = 0;
            ++dropped;
        }
    }
    const std::vector<double> gradient = dropped > 0 ? gradient_for(weights) : gradient_;

    Measurement measured = weigh(slopes, weights, first_step, direction.coherent);
    ErrorSum error;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
        if (direction.moves[i] != 0) {
            measured.got += direction.moves[i] * gradient[i];
            error.add(direction.moves[i], gradient_error(gradient[i], static_cast<Index>(i)));
        }
    }
    // The two sums above are rounded too.
    const double summing = 0x1p-53 * std::sqrt(static_cast<double>(slopes.size() + moved.size()));
    measured.error += error.value(direction.coherent) + (summing * std::abs(measured.got));
    measured.kinks += dropped;
    if (!is_finite(measured.got) || (dropped > 0 && dropped == std::ssize(slopes))) {
        measured.error = infinity;
    }
    return measured;
}

} // namespace gradcheck::fd
