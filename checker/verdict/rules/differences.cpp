// A derivative against finite differences: element by element where that is cheap, and along
// directions otherwise.

#include "base/core/rounding.hpp"
#include "checker/oracle/differences/probe.hpp"
#include "checker/verdict/row_tasks.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace gradcheck {
namespace {

using fd::Direction;
using fd::Measurement;
using fd::Probe;
using Kind = Evidence::Kind;

/// A tensor is differenced element by element up to this size, and up to this size times that of
/// the results. Each element costs about ten runs of the device.
constexpr Index most_elements = 256;
constexpr Index most_work = Index{1} << 18;

/// The signs of a direction. Random ones show any fault; those of the gradient show a wrong scale
/// best, even in one large sum; the last two move a sum whose claimed gradient is all zero.
enum class Signs : std::uint8_t { random, gradient, point, positive };

class Comparison {
  public:
    Comparison(Probe& probe, const Acceptable& acceptable, std::uint64_t seed)
        : probe_(probe), acceptable_(acceptable), count_(element_count(acceptable.slot.shape)),
          rows_(acceptable.slot.shape), random_(seed),
          found_{.kind = Kind::agreement,
                 .tensor = acceptable.slot.name,
                 .ranking = Ranking{},
                 .accuracy = Accuracy{.compared = count_}} {}

    Record run() && {
        const bool cheap = count_ <= most_elements && count_ * probe_.result_count() <= most_work;
        cheap ? each_element() : non_finite_elements();
        // Below 2%, directions would add little to what single elements show.
        if (found_.kind != Kind::fault && (!cheap || sensitivity_ > 0.02)) {
            directions(!cheap);
        }
        if (found_.kind == Kind::fault) {
            return {found_};
        }
        const Evidence limit = limits();
        return {found_, limit};
    }

  private:
    [[nodiscard]] const Shape& shape() const { return acceptable_.slot.shape; }

    [[nodiscard]] bool claims_zero() const {
        return std::ranges::all_of(probe_.gradient(), [](double value) { return value == 0; });
    }

    [[nodiscard]] Element element_of(Index position, const Measurement& measured) const {
        const double error = std::abs(measured.got - measured.want);
        return {unravel(position, shape()), measured.got, measured.want, measured.budget(),
                is_finite(error) ? error / measured.budget() : infinity};
    }

    void note_unresolved(const Measurement& measured) {
        ++(measured.standing == Measurement::Standing::undecided ? undecided_
                                                                 : without_derivative_);
    }

    void each_element() {
        std::vector<double> want(count_);
        std::vector<double> half_budget(count_);
        std::vector<double> sensitivities(count_);
        std::vector<bool> resolved(count_);
        std::vector<bool> shows_error(count_);
        Index kinks = 0;
        for (Index i = 0; i < count_; ++i) {
            const Measurement measured = probe_.element(i);
            resolved[i] = measured.resolved();
            want[i] = resolved[i] ? measured.want : measured.got;
            half_budget[i] = resolved[i] ? measured.budget() / 2 : 0;
            kinks += static_cast<Index>(!resolved[i] || measured.kinks > 0);
            sensitivities[i] = measured.sensitivity();
            shows_error[i] = measured.got != 0 && is_finite(measured.got) && measured.slack == 0;
            if (!resolved[i]) {
                note_unresolved(measured);
            }
        }
        resolved_ = std::ranges::count(resolved, true) > 0;
        sharp_ =
            std::ranges::count_if(sensitivities, [](double it) { return it <= weakest_check; });
        sensitivity_ = sensitivity_of_rows(sensitivities, shows_error);
        found_ = element_rule(
            {acceptable_.slot, acceptable_.precision, Bounds{.value = want, .worst = half_budget}},
            Tensor::from_values(acceptable_.slot.dtype, shape(), probe_.gradient()))[0];
        found_.accuracy->on_kink = kinks;
        std::erase_if(found_.ranking->worst,
                      [&](const Element& it) { return !resolved[ravel(it.index, shape())]; });
    }

    /// That of the best element of the row that any half of the rows can match. Zeros and kinks
    /// show no relative error.
    double sensitivity_of_rows(const std::vector<double>& sensitivities,
                               const std::vector<bool>& shows_error) {
        std::vector<Index> best;
        for (auto row = sensitivities.begin(); row != sensitivities.end(); row += rows_.width()) {
            const auto shows = shows_error.begin() + (row - sensitivities.begin());
            if (std::count(shows, shows + rows_.width(), true) > 0) {
                best.push_back(std::min_element(row, row + rows_.width()) - sensitivities.begin());
            }
        }
        std::ranges::sort(best, std::greater(), [&](Index i) { return sensitivities[i]; });
        return best.empty()
                   ? infinity
                   : probe_.element_sensitivity(best[std::max<Index>(std::ssize(best) / 2 - 1, 0)]);
    }

    /// Twice the share of <|gradient|, |moves|> that the lesser half of the rows have.
    [[nodiscard]] double evenness(const Direction& direction) const {
        std::vector<double> rows(rows_.rows());
        for (Index i = 0; i < count_; ++i) {
            rows[i / rows_.width()] +=
                direction.moves[i] == 0 ? 0 : std::abs(direction.moves[i] * probe_.gradient()[i]);
        }
        std::erase(rows, 0);
        std::ranges::sort(rows);
        const auto half = rows.begin() + std::ssize(rows) / 2;
        return rows.size() < 2 ? 1
                               : 2 * std::accumulate(rows.begin(), half, 0.0) /
                                     std::accumulate(rows.begin(), rows.end(), 0.0);
    }

    /// Judges one element of a tensor that is too large to judge them all that way.
    bool wrong_at(Index position) {
        const Shape index = unravel(position, shape());
        if (std::ranges::count(located_, index, &Element::index) > 0) {
            return true;
        }
        const Measurement measured = probe_.element(position);
        if (measured.disagrees()) {
            located_.push_back(element_of(position, measured));
        }
        return measured.disagrees();
    }

    /// No direction can include these, so up to 32 are probed alone.
    void non_finite_elements() {
        std::vector<Index> positions;
        for (Index i = 0; i < count_; ++i) {
            if (!is_finite(probe_.gradient()[i])) {
                positions.push_back(i);
            }
        }
        const Index count = std::ssize(positions);
        const Index probed = std::min<Index>(count, 32);
        for (Index i = 0; i < probed; ++i) {
            const Index position = positions[i * count / probed];
            const Measurement measured = probe_.element(position);
            if (measured.disagrees()) {
                located_.push_back(element_of(position, measured));
                fail(Rule::non_finite, fmt::format("{} of {} elements are not finite, but finite "
                                                   "differences find a derivative",
                                                   count, count_));
                return;
            }
            note_unresolved(measured);
        }
        unprobed_ = count - probed;
        found_.accuracy->on_kink = probed;
    }

    Direction random_direction(Signs signs, bool relative, bool thinned = false) {
        Direction direction{std::vector<double>(count_), relative, signs != Signs::random};
        for (Index i = 0; i < count_; ++i) {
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
        plan.resize(probe_.largest_step() >= 0.5 ? 8 : 5, {Signs::random, false});
        for (const auto& [signs, relative] : plan) {
            const Direction direction = random_direction(signs, relative);
            const Measurement measured = probe_.along(direction);
            if (measured.disagrees() && convict(direction, measured, signs)) {
                return;
            }
            if (!measured.resolved() || measured.disagrees()) {
                continue;
            }
            resolved_ = true;
            // A fault must repeat along directions that lack an eighth of the elements, and so a
            // little of the signal, which a lucky random one does not show.
            if (signs == Signs::gradient) {
                sensitivity_ =
                    std::min(sensitivity_, 1.25 * measured.sensitivity() / evenness(direction));
            }
            if (describe) {
                Index& on_kink = found_.accuracy->on_kink;
                on_kink = std::min(std::max(on_kink, measured.kinks), count_);
            }
        }
        if (describe) {
            sample_element();
        }
    }

    /// Gives a passing tensor an element to show: the largest, which is also resolved best.
    void sample_element() {
        const auto size = [](double value) { return is_finite(value) ? std::abs(value) : -1; };
        const Index position =
            std::ranges::max_element(probe_.gradient(), {}, size) - probe_.gradient().begin();
        const Measurement measured = probe_.element(position);
        if (measured.disagrees()) {
            located_.push_back(element_of(position, measured));
            fail(Rule::element, "the largest element disagrees with its finite difference");
        } else if (measured.resolved()) {
            found_.ranking->worst = {element_of(position, measured)};
            resolved_ = true;
        }
    }

    /// Halves the direction, keeping the half with more of the disagreement, down to one element.
    Index bisect(const Direction& direction, const Measurement& whole) {
        Index first = 0;
        Index end = count_;
        double excess = whole.got - whole.want;
        while (end - first > 1) {
            const Index middle = first + ((end - first) / 2);
            Direction half{std::vector<double>(count_), direction.relative, direction.coherent};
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
            wrong_at(static_cast<Index>(random_() % count_));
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
            const Measurement again =
                probe_.along(random_direction(signs, direction.relative, true), true);
            kinked = again.slack > 0;
            repeats += static_cast<int>(again.disagrees() && !kinked);
            guilty = repeats == 4;
        }
        if (guilty) {
            fail(Rule::direction,
                 fmt::format("along a direction through all elements it gives {:.6g}, but finite "
                             "differences give {:.6g} ± {:.2g}; {}",
                             measured.got, measured.want, measured.budget(),
                             located_.empty() ? "no one element resolves the difference"
                                              : "more elements may be wrong than were located"));
        }
        return guilty;
    }

    void fail(Rule rule, std::string message) {
        found_.kind = Kind::fault;
        found_.rule = rule;
        found_.message = std::move(message);
        found_.ranking->failed = std::max<Index>(1, std::ssize(located_));
        found_.ranking->worst = located_;
    }

    /// What the agreement does not cover.
    Evidence limits() {
        const std::string& name = acceptable_.slot.name;
        std::vector<bool> zeros;
        for (const double value : probe_.gradient()) {
            zeros.push_back(value == 0);
        }
        const Index zero_count = std::ranges::count(zeros, true);
        const Index unjudged = undecided_ + unprobed_ + without_derivative_;
        found_.accuracy->compared = resolved_ ? count_ - unjudged : 0;
        const Index sharp =
            sharp_.value_or(sensitivity_ <= weakest_check ? count_ - zero_count - unjudged : 0);
        Evidence evidence{
            .kind = Kind::doubt,
            .tensor = name,
            .power =
                Power{is_finite(sensitivity_) ? std::optional(sensitivity_) : std::nullopt, sharp}};
        if (undecided_ > 0) {
            evidence.message =
                fmt::format("{} elements are not finite beside a result that is not, "
                            "and finite differences cannot tell if they should be",
                            undecided_);
        } else if (!resolved_ || 2 * without_derivative_ > count_) {
            evidence.message =
                "finite differences found no derivative: the function jumps, or is "
                "not finite, within the smallest step; a reference= can judge one that rounds, as "
                "a straight-through estimator or fp32 inside fp64 does";
        } else if (sensitivity_ > weakest_check && zero_count + unjudged < count_) {
            evidence.message =
                "finite differences cannot resolve an error of 25% here: the results "
                "are too coarsely rounded, or have too many kinks";
        } else if (2 * zero_count > count_ && probe_.drowns(zeros)) {
            evidence.message =
                "finite differences cannot confirm a derivative of zero here: a slope "
                "would drown in the rounding of the results";
        } else if (unprobed_ > 0) {
            evidence.message =
                fmt::format("{} elements that are not finite were not probed", unprobed_);
        } else if (without_derivative_ > 0) {
            evidence.kind = Kind::omission;
            evidence.message =
                fmt::format("{} of {} elements of {} (the function has no derivative there)",
                            without_derivative_, count_, name);
        } else if (zero_count > 0 && 2 * zero_count <= count_ && probe_.drowns(zeros)) {
            evidence.kind = Kind::omission;
            evidence.message = fmt::format("{} of {} elements of {} (they are zero, and a slope "
                                           "there would drown in the rounding of the results)",
                                           zero_count, count_, name);
        } else {
            evidence.kind = Kind::remark;
        }
        return evidence;
    }

    Probe& probe_;
    const Acceptable& acceptable_;
    Index count_;
    RowTasks rows_;
    std::mt19937_64 random_; ///< Its bits are the same on every platform.
    Evidence found_;
    std::vector<Element> located_;
    double sensitivity_ = infinity;
    std::optional<Index> sharp_; ///< If each element was measured.
    bool resolved_ = false;
    Index undecided_ = 0;
    Index unprobed_ = 0;
    Index without_derivative_ = 0;
};

} // namespace

Record differences_rule(const Acceptable& acceptable, std::uint64_t seed) {
    const auto doubt = [&](const std::string& reason) {
        return Record{{Kind::doubt, acceptable.slot.name, reason}};
    };
    try {
        const std::unique_ptr<Probe> probe = acceptable.probe();
        return probe->repeatable()
                   ? Comparison(*probe, acceptable, seed).run()
                   : doubt("two runs on the same data differ, so finite differences do not apply");
    } catch (const Unsupported& refusal) {
        return doubt(std::string("the device refused a run that finite differences need: ") +
                     refusal.what());
    }
}

} // namespace gradcheck
