#include "checker/oracle/precise/leeway.hpp"

#include "checker/oracle/precise/confirm.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

using enum NumberKind;

class LeewayFinder {
  public:
    LeewayFinder(const Evaluation& evaluation, const Acceptable& tensor,
                 std::span<const Index> positions)
        : evaluation_(evaluation), tensor_(tensor), positions_(positions),
          finite_data_(all_finite(evaluation.problem().data.frame)), found_(positions.size()) {}

    std::vector<Leeway> all() && {
        overflowed_outputs();
        partial_sums();
        masked_terms();
        stages();
        return std::move(found_);
    }

  private:
    [[nodiscard]] double truth(std::size_t n) const {
        return entry(tensor_.bounds->value, positions_[n]);
    }

    /// What a shadow gives at each position, as stored.
    [[nodiscard]] std::vector<double> in_shadow(Shadow shadow) const {
        const std::vector<Acceptable> tensors = evaluation_.as_shadow(std::move(shadow)).run();
        const auto own = std::ranges::find(tensors, tensor_.slot.name,
                                           [](const Acceptable& it) { return it.slot.name; });
        std::vector<double> values;
        for (const Index position : positions_) {
            values.push_back(round_to(tensor_.slot.dtype, entry(own->bounds->value, position)));
        }
        return values;
    }

    /// A derivative may be formed from the output, as that of exp is. So it is found again with
    /// each output that is too large being infinite wherever it is read.
    void overflowed_outputs() {
        if (tensor_.slot.order == 0) {
            return;
        }
        Shadow shadow{.sites = Shadow::Sites::outputs};
        for (const Acceptable& output : evaluation_.of_order(0).run()) {
            // At the strict tier nothing is read back from storage, but the accumulator has a
            // range.
            const DType held_in = tensor_.precision.tier > Tier::strict
                                      ? output.slot.dtype
                                      : tensor_.precision.accumulator;
            for (const double y : output.bounds->value) {
                // An infinite input gives an infinite output too, but that is no overflow.
                if (std::isinf(round_to(held_in, y)) && (is_finite(y) || finite_data_)) {
                    shadow.overflowed.push_back(std::abs(y));
                }
            }
        }
        if (shadow.overflowed.empty()) {
            return;
        }
        std::ranges::sort(shadow.overflowed);
        const std::vector<double> values = in_shadow(std::move(shadow));
        for (std::size_t n = 0; n < found_.size(); ++n) {
            if (is_finite(values[n]) || !is_finite(truth(n))) {
                continue;
            }
            found_[n].reads_overflow = true;
            if (!(values[n] * truth(n) > 0)) { // It met a zero, or a term of the other sign.
                found_[n].about(nan) = found_[n].about(kind_of(values[n])) =
                    "are formed from an output that overflows";
            }
        }
    }

    /// The split tier lets a partial sum be stored, and so overflow, where the total fits.
    void partial_sums() {
        const ErrorModel& model = evaluation_.model();
        const double parts =
            std::min(model.partial_sums, static_cast<double>(tensor_.bounds->lineage.longest_sum));
        const double largest = format_of(model.dtype).largest;
        const char* reason =
            "are NaN or infinite where a partial sum may overflow, as the split tier allows";
        for (std::size_t n = 0; n < found_.size() && parts > 1 && !tensor_.precision.tolerance;
             ++n) {
            // e holds m u A for m partial sums, and the terms of one sign add up to (A +- S) / 2.
            const double magnitude =
                entry(tensor_.bounds->worst, positions_[n]) / (parts * model.storage.unit);
            const bool up = (magnitude + truth(n)) / 2 > largest;
            const bool down = (magnitude - truth(n)) / 2 > largest;
            for (const auto& [kind, possible] :
                 {std::pair(plus_infinity, up), {minus_infinity, down}, {nan, up && down}}) {
                found_[n].about(kind) = possible ? reason : found_[n].about(kind);
            }
        }
    }

    /// The analytic kernels multiply by zero some terms that the definition skips, which matters if
    /// those are not finite: a padded tap of a sum, or a derivative that a kink cuts off.
    void masked_terms() {
        const char* reason =
            "depend on whether a masked or padded term is skipped or multiplied by "
            "zero";
        const bool derivative = tensor_.slot.order > 0;
        std::vector<std::size_t> asked;
        std::vector<Index> places;
        for (std::size_t n = 0; n < found_.size(); ++n) {
            if (derivative && std::isinf(truth(n)) &&
                entry(tensor_.bounds->slack, positions_[n]) == infinity) {
                found_[n].about(finite) = found_[n].about(nan) = reason;
            } else if (std::isnan(truth(n)) &&
                       (derivative || (tensor_.bounds->lineage.longest_sum > 1 && !finite_data_))) {
                asked.push_back(n);
                places.push_back(positions_[n]);
            }
        }
        const auto defined = define_some(evaluation_.problem(), tensor_.slot, places);
        // What the definition is not asked about goes as the first does. If even that is too dear,
        // a NaN in the data must come through, but one from a pole need not.
        const bool by_default =
            !asked.empty() && (defined[0] ? !std::isnan(*defined[0]) : finite_data_);
        for (std::size_t m = 0; m < asked.size(); ++m) {
            if (defined[m] ? !std::isnan(*defined[m]) : by_default) {
                Leeway& leeway = found_[asked[m]];
                leeway.about(kind_of(defined[m].value_or(0))) = reason;
                leeway.about(finite) = derivative ? reason : leeway.about(finite);
            }
        }
    }

    /// Between two kernels a value is stored. It may overflow there, or be rounded over the edge of
    /// the next one's domain.
    void stages() {
        if (!tensor_.bounds->lineage.staged) {
            return;
        }
        const char* reason =
            "cannot be judged, since a value inside the graph overflows or is not finite";
        const bool always_stored = !evaluation_.model().fused && finite_data_;
        const std::vector<double> stored =
            always_stored ? in_shadow({.sites = Shadow::Sites::stages, .rounds_scalars = true})
                          : std::vector<double>();
        for (std::size_t n = 0; n < found_.size(); ++n) {
            if (is_finite(truth(n)) && entry(tensor_.bounds->worst, positions_[n]) == infinity) {
                found_[n].undecided.fill(reason);
            } else if (always_stored &&
                       kind_of(stored[n]) != kind_of(round_to(tensor_.slot.dtype, truth(n)))) {
                found_[n].about(kind_of(stored[n])) = reason;
            }
        }
    }

    const Evaluation& evaluation_;
    const Acceptable& tensor_;
    std::span<const Index> positions_;
    bool finite_data_;
    std::vector<Leeway> found_;
};

} // namespace

std::vector<Leeway> leeway_of(const Evaluation& evaluation, const Acceptable& tensor,
                              std::span<const Index> positions) {
    return LeewayFinder(evaluation, tensor, positions).all();
}

} // namespace gradcheck
