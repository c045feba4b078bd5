#include "checker/oracle/shadow/rehearsal.hpp"

#include "base/array/lineage.hpp"
#include "checker/oracle/shadow/gates.hpp"
#include "checker/oracle/shadow/spread.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

/// What a step costs before it touches any element, in elements.
constexpr double step_overhead = 2000;

std::span<double> numbers_in(std::span<std::byte> elements) {
    return {reinterpret_cast<double*>(elements.data()), elements.size() / sizeof(double)};
}

/// For each value, `own(step, result)` joined with what its step reads.
template <class T, class Own, class Join>
std::vector<T> spread_forward(const Trace& trace, const Own& own, const Join& join) {
    std::vector<T> found(trace.values.size());
    for (std::size_t s = 0; s < trace.steps.size(); ++s) {
        T read{};
        for (const Trace::Read& operand : trace.steps[s].reads) {
            read = join(read, found[operand.value]);
        }
        for (const std::size_t result : trace.steps[s].results) {
            found[result] = own(s, result, read);
        }
    }
    return found;
}

} // namespace

Rehearsal::Rehearsal(Trace trace, Call call, Runner runner)
    : trace_(std::move(trace)), call_(std::move(call)), runner_(std::move(runner)),
      ancestry_(ancestry_of(trace_, call_)), gauges_(trace_.values.size()),
      has_opaque_steps_(
          std::ranges::count(trace_.steps, Operation::opaque, &Trace::Step::operation) > 0) {}

void Rehearsal::find_truth(Outline& outline) {
    Hooks hooks;
    hooks.gauge = [this](std::size_t value, Gauges gauges) {
        if (ancestry_[value].step->operation == Operation::opaque) {
            steady_mean_squares(gauges.first);
            steady_mean_squares(gauges.second);
        }
        gauges_[value] = std::move(gauges);
    };
    hooks.touch = [&](std::size_t value, std::span<std::byte> elements) {
        if (ancestry_[value].is_choice) {
            choices_[value].assign(elements.begin(), elements.end());
        } else {
            outline.overflows =
                outline.overflows || std::ranges::count(numbers_in(elements), infinity) > 0;
        }
        return true;
    };
    for (const Trace::Step& step : trace_.steps) {
        outline.work += step_overhead;
        for (const std::size_t value : step.results) {
            outline.work += static_cast<double>(trace_.values[value].size);
            if (ancestry_[value].is_choice || step.operation == Operation::exponential) {
                hooks.values.push_back(value);
            }
        }
    }
    outline.truth = runner_(hooks);
    outline.chooses = !choices_.empty() || has_opaque_steps_;
    const std::vector<Index> chains = decay_chains(trace_, ancestry_);
    outline.decays = std::ranges::max(chains);
    outline.results = provenance(chains);
}

std::vector<Provenance> Rehearsal::provenance(std::span<const Index> chains) const {
    const auto sums = spread_forward<Lineage>(
        trace_,
        [&](std::size_t s, std::size_t value, const Lineage& read) {
            const std::vector<double>& terms = gauges_[value].second;
            return is_sum(trace_.steps[s].operation) && ancestry_[value].varies && !terms.empty()
                       ? read.summed(std::llround(std::ranges::max(terms)),
                                     trace_.values[value].size)
                       : read;
        },
        [](const Lineage& a, const Lineage& b) { return a.with(b); });
    std::vector<Provenance> found;
    for (const std::size_t value : trace_.results) {
        found.push_back(
            {sums[value].longest_sum, sums[value].fewest_sums, !ancestry_[value].given});
    }
    const std::vector<Slot> all = slots(call_);
    for (std::size_t n = 0; n < all.size(); ++n) {
        found[n].decays = all[n].kind == Slot::Kind::grad ? chains[all[n].operand] : 0;
    }
    for (const Tier tier : {Tier::strict, Tier::saved, Tier::eager}) {
        const auto level = static_cast<std::size_t>(tier);
        Latitude latitude{precision_for({}, "", call_.dtype, 0)};
        latitude.precision.tier = tier;
        const Sites sites = sites_of(trace_, ancestry_, call_, latitude);
        std::vector<bool> reads(trace_.steps.size());
        for (const Sites::Read& read : sites.reads) {
            reads[read.step] = true;
        }
        const auto stores = spread_forward<int>(
            trace_,
            [&](std::size_t s, std::size_t value, int read) {
                return static_cast<int>(read != 0 || reads[s] || sites.values[value] ||
                                        (tier == Tier::eager && rounds_inside(ancestry_[value])));
            },
            std::bit_or());
        for (std::size_t n = 0; n < found.size(); ++n) {
            found[n].stores.at(level) = stores[trace_.results[n]] != 0;
            if (tier < Tier::eager) {
                found[n].narrowed.at(level) = sites.narrowed[n];
            }
        }
    }
    return found;
}

Tensors Rehearsal::run(const Replay& replay, bool noisy, const Choices* imposed, Choices* made) {
    const Sites sites = noisy ? sites_of(trace_, ancestry_, call_, replay.latitude) : Sites{};
    const Noise noise(replay, call_.dtype);
    Hooks hooks{.reads = sites.reads};
    for (std::size_t i = 0; i < trace_.inputs.size(); ++i) {
        if (replay.is_nudged() && call_.inputs[i].differentiated) {
            hooks.values.push_back(trace_.inputs[i]);
        }
    }
    for (const Trace::Step& step : trace_.steps) {
        std::ranges::copy_if(step.results, std::back_inserter(hooks.values), [&](std::size_t v) {
            return ancestry_[v].is_choice || (noisy && trace_.values[v].dtype &&
                                              (!is_move(step.operation) || sites.values[v]));
        });
    }
    hooks.touch = [&](std::size_t number, std::span<std::byte> elements) {
        if (number >= trace_.values.size()) {
            const Sites::Read& read = sites.reads[number - trace_.values.size()];
            const std::size_t value = trace_.steps[read.step].reads[read.position].value;
            noise.of_storage(read.dtype, ancestry_[value].varies, value, numbers_in(elements));
            return true;
        }
        const Ancestry& value = ancestry_[number];
        if (value.step == nullptr) {
            nudge(replay, std::ranges::find(trace_.inputs, number) - trace_.inputs.begin(),
                  numbers_in(elements));
        } else if (value.is_choice && imposed == nullptr) {
            (*made)[number].assign(elements.begin(), elements.end());
        } else if (value.is_choice) {
            const std::vector<std::byte>& choice = imposed->at(number);
            if (choice.size() != elements.size()) {
                return false;
            }
            std::ranges::copy(choice, elements.begin());
        } else {
            noise.of_operation(value, gauges_[number], number, numbers_in(elements));
            if (sites.values[number]) {
                noise.of_storage(sites.values[number], value.varies, number, numbers_in(elements));
            }
        }
        return true;
    };
    return runner_(hooks);
}

std::vector<std::uint8_t> Rehearsal::sums_of(const Choices& changed) const {
    constexpr int reached = 1;
    constexpr int summed = 2;
    const auto marks = spread_forward<int>(
        trace_,
        [&](std::size_t s, std::size_t value, int read) {
            const bool adds = (is_sum(trace_.steps[s].operation) ||
                               trace_.steps[s].operation == Operation::opaque) &&
                              ancestry_[value].varies;
            const bool flips =
                ancestry_[value].is_choice && changed.at(value) != choices_.at(value);
            return read | (flips ? reached : 0) | (adds && read != 0 ? summed : 0);
        },
        std::bit_or());
    std::vector<std::uint8_t> found;
    for (const std::size_t value : trace_.results) {
        found.push_back((marks[value] & summed) != 0 ? 1 : 0);
    }
    return found;
}

Replayed Rehearsal::replay(const Replay& replay) {
    if (replay.kind != Replay::Kind::side) {
        return {run(replay, true, &choices_, nullptr)};
    }
    // The choices come from one whole run, so they agree with each other.
    Choices made;
    if (!choices_.empty() && run(replay, true, nullptr, &made).empty()) {
        return {};
    }
    // An opaque step keeps its kinks to itself, and shows them only to nudged inputs.
    if (made == choices_ && !(has_opaque_steps_ && replay.is_nudged())) {
        return {};
    }
    return {run(replay, false, &made, nullptr), sums_of(made)};
}

} // namespace gradcheck::shadowing
