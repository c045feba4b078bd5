#pragma once

#include "checker/oracle/shadow/noise.hpp"
#include "checker/oracle/shadow/sites.hpp"

#include <functional>
#include <map>

namespace gradcheck::shadowing {

/// What a framework must let the checker do during one run of a trace. It owns the arrays.
struct Hooks {
    /// The run is the truth's, and reports the gauges of each value before it is touched.
    std::function<void(std::size_t value, Gauges gauges)> gauge;
    std::vector<std::size_t> values; ///< Those to touch, once they are made.
    std::vector<Sites::Read> reads;  ///< Operands to copy and touch, numbered after all values.
    /// May change the array's elements, which are fp64 if they are floating. False ends the run.
    std::function<bool(std::size_t number, std::span<std::byte> elements)> touch;
};

/// Runs the trace in fp64, and gives its results by slot; none if it broke down.
using Runner = std::function<Tensors(const Hooks& hooks)>;

/// Decides all that happens to a trace's values in each kind of run.
class Rehearsal {
  public:
    Rehearsal(Trace trace, Call call, Runner runner);
    Rehearsal(const Rehearsal&) = delete;
    Rehearsal& operator=(const Rehearsal&) = delete;

    /// Comes first. Fills in what the trace and its true values show.
    void find_truth(Outline& outline);
    Replayed replay(const Replay& replay);

  private:
    using Choices = std::map<std::size_t, std::vector<std::byte>>;

    /// With the errors of `replay`, if `noisy`. It makes the choices in `imposed`, if there are
    /// any, and otherwise notes its own in `made`.
    Tensors run(const Replay& replay, bool noisy, const Choices* imposed, Choices* made);
    [[nodiscard]] std::vector<Provenance> provenance(std::span<const Index> chains) const;
    [[nodiscard]] std::vector<std::uint8_t> sums_of(const Choices& changed) const;

    Trace trace_;
    Call call_;
    Runner runner_;
    std::vector<Ancestry> ancestry_;
    std::vector<Gauges> gauges_;
    Choices choices_; ///< The truth's.
    bool has_opaque_steps_;
};

} // namespace gradcheck::shadowing
