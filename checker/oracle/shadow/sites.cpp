// The tiers, for a function that says nothing of them. docs/references.md has the table.

#include "checker/oracle/shadow/sites.hpp"

#include "base/core/dtype_table.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

class Planner {
  public:
    Planner(const Trace& trace, std::span<const Ancestry> ancestry, const Call& call,
            const Latitude& latitude)
        : trace_(trace), of_(ancestry), call_(call), latitude_(latitude),
          tier_(is_16_bit(call.dtype) && is_wider(latitude.precision.accumulator, call.dtype)
                    ? latitude.precision.tier
                    : Tier::strict),
          sites_{.values = std::vector<std::optional<DType>>(trace.values.size()),
                 .narrowed = std::vector<bool>(trace.results.size())},
          deferred_(trace.values.size()), foldable_(trace.values.size()) {}

    Sites plan() && {
        if (latitude_.stores) {
            for (std::size_t v = 0; v < trace_.values.size(); ++v) {
                sites_.values[v] = site_of(v);
            }
            round_constants();
            find_foldable();
            spare_last_roundings();
        }
        for (std::size_t s = 0; s < trace_.steps.size(); ++s) {
            plan_reads(s);
        }
        return std::move(sites_);
    }

  private:
    /// The 16-bit dtype that the function itself gives the value.
    [[nodiscard]] std::optional<DType> written_site(std::size_t v) const {
        const Trace::Step& step = *of_[v].step;
        const std::optional<DType> dtype = trace_.values[v].dtype;
        const auto converts = [&](const Trace::Read& read) {
            const auto from = trace_.values[read.value].dtype;
            return from != dtype && (from || step.reads.size() == 1);
        };
        if (!is_16_bit(dtype)) {
            return std::nullopt;
        }
        if (is_move(step.operation)) {
            const bool exact = of_[v].varies && of_[v].stored && dtype == call_.dtype;
            const bool written = step.operation == Operation::cast || dtype != call_.dtype;
            return written && !exact && std::ranges::any_of(step.reads, converts) ? dtype
                                                                                  : std::nullopt;
        }
        return step.operation == Operation::made || dtype != call_.dtype ? dtype : std::nullopt;
    }

    /// A product of two factors that a sum reads is a matrix product by other means.
    [[nodiscard]] bool is_contracted(std::size_t v) const {
        return of_[v].step != nullptr && of_[v].step->operation == Operation::multiply &&
               of_[v].is_summed && of_[v].narrow;
    }

    [[nodiscard]] bool is_saved(std::size_t v) const {
        const Trace::Step& step = *of_[v].step;
        const auto is_spread = [&](const Trace::Read& read) {
            return read.size < trace_.values[v].size;
        };
        const bool outer = step.operation == Operation::multiply && step.reads.size() == 2 &&
                           std::ranges::all_of(step.reads, is_spread);
        const bool contracts =
            step.operation == Operation::sum && is_contracted(step.reads.front().value);
        return of_[v].is_product || outer || contracts || (of_[v].pass > 0 && !of_[v].linear);
    }

    [[nodiscard]] std::optional<DType> site_of(std::size_t v) const {
        if (of_[v].step == nullptr || !trace_.values[v].dtype || of_[v].is_choice) {
            return std::nullopt;
        }
        if (const auto written = written_site(v)) {
            return written;
        }
        const bool rounds = of_[v].narrow && !is_move(of_[v].step->operation) &&
                            (tier_ >= Tier::eager || (tier_ == Tier::saved && is_saved(v)));
        return rounds ? std::optional(call_.dtype) : std::nullopt;
    }

    /// Op by op, a number that is added to 16 bits or compared with them is first rounded too.
    void round_constants() {
        for (const Trace::Step& step : trace_.steps) {
            if (tier_ < Tier::eager || step.results.empty() || !of_[step.results[0]].narrow ||
                (step.operation != Operation::add && !of_[step.results[0]].is_choice)) {
                continue;
            }
            for (const Trace::Read& read : step.reads) {
                const Trace::Step* maker = of_[read.value].step;
                if (maker != nullptr && maker->operation == Operation::made &&
                    maker->reads.empty() && trace_.values[read.value].size == 1) {
                    sites_.values[read.value] = call_.dtype;
                }
            }
        }
    }

    /// A product that is then scaled, or added to another, may have had that folded into an
    /// operand, as a query takes its scale and a weight its adapter. Op by op, that operand is
    /// rounded again.
    void find_foldable() {
        const auto is_product = [&](const Trace::Read& read) { return of_[read.value].is_product; };
        const auto is_given = [&](const Trace::Read& read) { return of_[read.value].given; };
        for (const Trace::Step& step : trace_.steps) {
            const bool scales =
                step.operation == Operation::multiply || step.operation == Operation::arithmetic;
            const bool joins =
                step.operation == Operation::add && std::ranges::none_of(step.reads, is_given);
            for (const Trace::Read& read : step.reads) {
                if (tier_ >= Tier::eager && (scales || joins) && is_product(read)) {
                    foldable_[read.value] = true;
                }
            }
        }
        foldable_ = rearranged_by(trace_, std::move(foldable_));
    }

    /// Autocast gives a product's operands and its bias their gradients in the working dtype.
    [[nodiscard]] std::vector<bool> autocast_operands() const {
        std::vector<bool> read(trace_.values.size());
        for (const Trace::Step& step : trace_.steps) {
            if (!is_move(step.operation) && !step.results.empty() &&
                of_[step.results[0]].is_product && of_[step.results[0]].pass == 0) {
                for (const Trace::Read& operand : step.reads) {
                    read[operand.value] = true;
                }
            }
        }
        return rearranged_by(trace_, std::move(read));
    }

    /// A result's own rounding is taken off its error. So the site goes to the value's other
    /// readers.
    void spare_last_roundings() {
        const std::vector<Slot> all = slots(call_);
        const std::vector<bool> operands = autocast_operands();
        const bool autocast = std::ranges::none_of(
            call_.inputs, [](const Operand& it) { return is_16_bit(it.dtype); });
        for (std::size_t n = 0; n < trace_.results.size(); ++n) {
            const std::size_t result = trace_.results[n];
            const bool of_input =
                all[n].kind == Slot::Kind::grad || all[n].kind == Slot::Kind::grad2;
            // Indices and flags do not vary, and are exact.
            const bool narrows = tier_ >= Tier::saved && is_wider(all[n].dtype, call_.dtype) &&
                                 (of_[result].varies || of_[result].narrow) &&
                                 (latitude_.narrows_results || of_[result].is_product ||
                                  (autocast && of_[result].narrow) ||
                                  (of_input && operands[trace_.inputs[all[n].operand]]));
            std::vector<bool> last(trace_.values.size());
            last[result] = true;
            last = rearranged_by(trace_, std::move(last));
            for (std::size_t v = 0; v < last.size(); ++v) {
                if (!last[v] || !sites_.values[v] || is_fp8(all[n].dtype)) {
                    continue;
                }
                if (sites_.values[v] == all[n].dtype || !written_site(v)) {
                    deferred_[v] = std::exchange(sites_.values[v], std::nullopt);
                } else {
                    sites_.narrowed[n] = sites_.narrowed[n] || of_[v].varies;
                }
            }
            if (narrows) {
                sites_.values[result] = call_.dtype;
                sites_.narrowed[n] = true;
            }
        }
    }

    /// Whether the step may take this operand in the working dtype, from the saved tier on.
    [[nodiscard]] bool reads_saved(const Trace::Step& step, const Trace::Read& read) const {
        const Ancestry& result = of_[step.results.front()];
        const Ancestry& operand = of_[read.value];
        const auto is_parameter = [&](const Trace::Read& other) {
            return of_[other.value].given && of_[other.value].varies;
        };
        if (step.operation == Operation::product || is_contracted(step.results.front())) {
            return result.narrow;
        }
        if (step.operation == Operation::multiply && result.narrow && tier_ >= Tier::eager) {
            return true;
        }
        // A stage may end before a weight or a bias.
        const bool before_parameter = result.pass == 0 &&
                                      std::ranges::any_of(step.reads, is_parameter) &&
                                      (step.operation == Operation::add ||
                                       (step.operation == Operation::multiply &&
                                        read.size == trace_.values[step.results.front()].size));
        return operand.narrow && !operand.given && (operand.born < result.pass || before_parameter);
    }

    void plan_reads(std::size_t s) {
        const Trace::Step& step = trace_.steps[s];
        for (std::size_t position = 0; position < step.reads.size(); ++position) {
            const Trace::Read& read = step.reads[position];
            if (is_move(step.operation)) {
                for (const std::size_t result : step.results) {
                    deferred_[result] =
                        deferred_[read.value] ? deferred_[read.value] : deferred_[result];
                }
                continue;
            }
            // All readers that compare a value must see the same one.
            if (!trace_.values[read.value].dtype || step.results.empty() ||
                of_[step.results.front()].is_choice) {
                continue;
            }
            const Ancestry& operand = of_[read.value];
            const bool folds = step.operation == Operation::product && position == 1 &&
                               foldable_[step.results.front()];
            const bool is_rounded =
                (operand.stored && operand.varies && !folds) || sites_.values[read.value];
            if (deferred_[read.value]) {
                sites_.reads.push_back({s, position, deferred_[read.value]});
            } else if (latitude_.stores && tier_ >= Tier::saved && !is_rounded &&
                       reads_saved(step, read)) {
                sites_.reads.push_back({s, position, call_.dtype});
            } else if (const int bits = latitude_.precision.operand_bits;
                       of_[step.results.front()].may_use_cores &&
                       step.operation != Operation::sum && bits > 0 &&
                       bits < format_of(call_.dtype).bits) {
                sites_.reads.push_back({s, position, std::nullopt});
            }
        }
    }

    const Trace& trace_;
    std::span<const Ancestry> of_;
    const Call& call_;
    const Latitude& latitude_;
    Tier tier_;
    Sites sites_;
    std::vector<std::optional<DType>> deferred_;
    std::vector<bool> foldable_;
};

} // namespace

Sites sites_of(const Trace& trace, std::span<const Ancestry> ancestry, const Call& call,
               const Latitude& latitude) {
    return Planner(trace, ancestry, call, latitude).plan();
}

} // namespace gradcheck::shadowing
