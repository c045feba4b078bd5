#include "checker/oracle/differences/differences.hpp"

#include "base/core/rounding.hpp"
#include "checker/oracle/differences/probe.hpp"
#include "checker/verdict/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace gradcheck {
namespace {

using fd::Direction;
using fd::Measurement;
using fd::Probe;

/// A tensor is differenced element by element up to this size, and up to this size times that of
/// the results.
constexpr Index most_elements = 256;
constexpr Index most_work = Index{1} << 18;

constexpr double weakest_sensitivity = 0.25;

/// The signs of a direction. Random ones show any fault; those of the gradient show a wrong scale
/// best, even in one large sum; the last two move a sum whose claimed gradient is all zero.
enum class Signs : std::uint8_t { random, gradient, point, positive };

/// Judges one derivative.
class Trial {
  public:
    Trial(Probe& probe, TensorResult blank, std::uint64_t seed)
        : probe_(probe), result_(std::move(blank)), random_(seed) {}

    TensorResult run(const Slot& slot, DType dtype) {
        const Index count = result_.elements;
        const bool cheap = count <= most_elements && count * probe_.result_count() <= most_work;
        result_.compared = count;
        if (cheap) {
            each_element(slot, dtype);
        } else {
            non_finite_elements();
        }
        if (result_.status != Status::fail && (!cheap || sensitivity_ > 0.02)) {
            directions(!cheap);
        }
        conclude();
        return result_;
    }

  private:
    [[nodiscard]] bool claims_zero() const {
        return std::all_of(probe_.gradient().begin(), probe_.gradient().end(),
                           [](double value) { return value == 0; });
    }

    static Element element_of(Shape index, const Measurement& measured) {
        const double error = std::abs(measured.got - measured.want);
        return {std::move(index), measured.got, measured.want, measured.budget(),
                is_finite(error) ? error / measured.budget() : infinity};
    }

    void each_element(const Slot& slot, DType dtype) {
        std::vector<double> want(result_.elements);
        std::vector<double> half_budget(result_.elements);
        std::vector<double> sensitivities(result_.elements);
        Index kinks = 0;
        for (Index i = 0; i < result_.elements; ++i) {
            const Measurement measured = probe_.element(i);
            want[i] = measured.resolved() ? measured.want : measured.got;
            half_budget[i] = measured.resolved() ? measured.budget() / 2 : 0;
            kinks += static_cast<Index>(!measured.resolved() || measured.kinks > 0);
            resolved_ = resolved_ || measured.resolved();
            sensitivities[i] = measured.sensitivity();
        }
        sensitivity_ = probe_.element_sensitivity(
            std::min_element(sensitivities.begin(), sensitivities.end()) - sensitivities.begin());
        result_ = judge_elements(slot, Tensor::from_values(dtype, slot.shape, probe_.gradient()),
                                 {.value = want, .worst = half_budget}, result_.precision);
        result_.on_kink = kinks;
        if (result_.status != Status::fail) {
            result_.status = Status::pass;
            result_.message.clear();
        }
    }

    /// Judges one element of a tensor that is too large to judge them all that way.
    bool wrong_at(Index position) {
        const Shape index = unravel(position, result_.shape);
        if (std::any_of(located_.begin(), located_.end(),
                        [&](const Element& known) { return known.index == index; })) {
            return true;
        }
        const Measurement measured = probe_.element(position);
        if (measured.disagrees()) {
            located_.push_back(element_of(index, measured));
        }
        return measured.disagrees();
    }

    /// No direction can include these, so they are probed alone.
    void non_finite_elements() {
        std::vector<Index> positions;
        for (Index i = 0; i < result_.elements; ++i) {
            if (!is_finite(probe_.gradient()[i])) {
                positions.push_back(i);
            }
        }
        const Index count = std::ssize(positions);
        const Index probed = std::min<Index>(count, 32);
        for (Index i = 0; i < probed && located_.empty(); ++i) {
            wrong_at(positions[i * count / probed]);
        }
        result_.compared -= count - probed;
        result_.on_kink = probed - std::ssize(located_);
        if (!located_.empty()) {
            fail("non_finite", fmt::format("{} of {} elements are not finite, but finite "
                                           "differences find a derivative",
                                           count, result_.elements));
        }
    }

    Direction draw(Signs signs, bool relative, bool thinned = false) {
        Direction direction{std::vector<double>(result_.elements), relative,
                            signs != Signs::random};
        for (Index i = 0; i < result_.elements; ++i) {
            const std::uint64_t bits = random_();
            const double gradient = probe_.gradient()[i];
            const std::array leads{(bits & 8U) != 0 ? 1.0 : -1.0, gradient, probe_.point()[i], 1.0};
            if (is_finite(gradient) && (!thinned || bits % 8 != 0)) {
                direction.moves[i] = std::copysign(probe_.scale(i, relative),
                                                   leads.at(static_cast<std::size_t>(signs)));
            }
        }
        return direction;
    }

    /// Steps of one size suit a smooth function. Steps in proportion to the elements suit one with
    /// a kink, a pole or the edge of its domain at zero.
    void directions(bool describe) {
        std::vector<std::pair<Signs, bool>> plan{{Signs::random, false}, {Signs::random, true}};
        const bool zero = claims_zero();
        plan.emplace_back(zero ? Signs::point : Signs::gradient, false);
        plan.emplace_back(zero ? Signs::positive : Signs::gradient, true);
        // One random direction may be nearly orthogonal to a fault; that matters most in 16 bits.
        plan.resize(coarse() ? 8 : 5, {Signs::random, false});
        for (const auto& [signs, relative] : plan) {
            const Direction direction = draw(signs, relative);
            const Measurement measured = probe_.along(direction);
            if (measured.disagrees() && convict(direction, measured, signs)) {
                return;
            }
            if (!measured.resolved() || measured.disagrees()) {
                continue;
            }
            resolved_ = true;
            // A fault must repeat along other directions, which a lucky random one does not show.
            if (signs == Signs::gradient) {
                sensitivity_ = std::min(sensitivity_, 1.25 * measured.sensitivity());
            }
            if (describe) {
                result_.on_kink =
                    std::min(std::max(result_.on_kink, measured.kinks), result_.elements);
            }
        }
        if (describe) {
            sample_element();
        }
    }

    [[nodiscard]] bool coarse() const { return probe_.largest_step() >= 0.5; }

    /// Gives a passing tensor an element to show: the largest, which is also resolved best.
    void sample_element() {
        const auto& gradient = probe_.gradient();
        const auto size = [](double value) { return is_finite(value) ? std::abs(value) : -1; };
        const Index position =
            std::max_element(gradient.begin(), gradient.end(),
                             [&](double a, double b) { return size(a) < size(b); }) -
            gradient.begin();
        const Measurement measured = probe_.element(position);
        const Element element = element_of(unravel(position, result_.shape), measured);
        if (measured.disagrees()) {
            located_.push_back(element);
            fail("element", "the largest element disagrees with its finite difference");
        } else if (measured.resolved()) {
            result_.worst = {element};
            resolved_ = true;
            if (sensitivity_ > weakest_sensitivity) {
                sensitivity_ = std::min(sensitivity_, probe_.element_sensitivity(position));
            }
        }
    }

    /// Halves the direction, keeping the half with more of the disagreement, down to one element.
    Index bisect(const Direction& direction, const Measurement& whole) {
        Index first = 0;
        Index end = result_.elements;
        double excess = whole.got - whole.want;
        while (end - first > 1) {
            const Index middle = first + ((end - first) / 2);
            Direction half{std::vector<double>(result_.elements), direction.relative,
                           direction.coherent};
            std::copy(direction.moves.begin() + first, direction.moves.begin() + middle,
                      half.moves.begin() + first);
            const Measurement measured = probe_.along(half);
            const double part = measured.resolved() ? measured.got - measured.want : 0;
            const bool left = std::abs(part) >= std::abs(excess - part);
            excess = left ? part : excess - part;
            (left ? end : first) = middle;
        }
        return first;
    }

    /// A direction's error is only estimated, so its disagreement stands if a single element bears
    /// it out, or if it repeats along other directions.
    bool convict(const Direction& direction, const Measurement& measured, Signs signs) {
        for (int i = 0; i < 3 && located_.empty(); ++i) {
            wrong_at(static_cast<Index>(random_() % result_.elements));
        }
        bool guilty = !located_.empty();
        // Kinks in one result can cancel each other, and then look like a wrong slope.
        bool kinked = measured.slack > 0;
        if (!guilty) {
            const Index position = bisect(direction, measured);
            guilty = wrong_at(position);
            kinked = kinked || (!guilty && probe_.element(position).kinks > 0);
        }
        for (int i = 0, repeats = 0; !guilty && !kinked && i - repeats <= 4; ++i) {
            const Measurement again = probe_.along(draw(signs, direction.relative, true), true);
            kinked = again.slack > 0;
            repeats += static_cast<int>(again.disagrees() && !kinked);
            guilty = repeats == 4;
        }
        if (guilty) {
            fail("direction",
                 fmt::format("along a direction through all elements it gives {:.6g}, but finite "
                             "differences give {:.6g} ± {:.2g}; {}",
                             measured.got, measured.want, measured.budget(),
                             located_.empty() ? "no one element resolves the difference"
                                              : "more elements may be wrong than were located"));
        }
        return guilty;
    }

    void fail(std::string rule, std::string message) {
        result_.status = Status::fail;
        result_.rule = std::move(rule);
        result_.message = std::move(message);
        result_.failed = std::max<Index>(1, std::ssize(located_));
        result_.worst = located_;
    }

    void conclude() {
        result_.sensitivity = is_finite(sensitivity_) && result_.status != Status::fail
                                  ? std::optional(sensitivity_)
                                  : std::nullopt;
        if (result_.status == Status::fail) {
            return;
        }
        if (!resolved_) {
            result_.status = Status::inconclusive;
            result_.compared = 0;
            result_.message = "finite differences found no derivative: the function jumps, or is "
                              "not finite, within the smallest step";
        } else if (sensitivity_ > weakest_sensitivity && !claims_zero()) {
            result_.status = Status::inconclusive;
            result_.message = "finite differences cannot resolve an error of 25% here: the results "
                              "are too coarsely rounded, or have too many kinks";
        } else if (result_.compared < result_.elements) {
            result_.status = Status::inconclusive;
            result_.message = fmt::format("{} elements that are not finite were not probed",
                                          result_.elements - result_.compared);
        }
    }

    Probe& probe_;
    TensorResult result_;
    std::mt19937_64 random_; ///< Its bits are the same on every platform.
    std::vector<Element> located_;
    double sensitivity_ = infinity;
    bool resolved_ = false;
};

bool draws(const Call& call) {
    return std::any_of(call.outputs.begin(), call.outputs.end(),
                       [](const Operand& output) { return output.draw.has_value(); }) ||
           std::any_of(call.nodes.begin(), call.nodes.end(),
                       [](const Node& node) { return draws(node.call); });
}

} // namespace

std::vector<TensorResult> judge_by_fd(Device& device, const Call& call, const Data& data,
                                      const Frame& got, std::span<const Precision> precisions,
                                      std::uint64_t seed) {
    std::vector<TensorResult> results;
    for (const Slot& slot : slots(call)) {
        TensorResult result{.name = slot.name,
                            .order = slot.order,
                            .precision = precisions[slot.order],
                            .shape = slot.shape,
                            .elements = element_count(slot.shape)};
        const auto leave = [&](Status status, const char* reason) {
            result.status = status;
            result.message = reason;
        };
        if (slot.order == 0) {
            leave(Status::unsupported, "finite differences cannot judge an output");
        } else if (!got[slot]) {
            leave(Status::unsupported, "the device does not compute it");
        } else if (draws(call)) {
            leave(Status::inconclusive,
                  "the device draws anew for each probe, so finite differences do not apply");
        } else if (result.elements > 0) {
            Probe probe(device, call, data.frame, got, slot, precisions);
            if (probe.repeatable()) {
                result = Trial(probe, result, seed + results.size()).run(slot, call.dtype);
            } else {
                leave(Status::inconclusive,
                      "two runs on the same data differ, so finite differences do not apply");
            }
        }
        result.oracle = name(Oracle::fd);
        results.push_back(std::move(result));
    }
    return results;
}

} // namespace gradcheck
