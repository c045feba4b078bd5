#pragma once

#include "base/scalar/tape.hpp"

#include <gradcheck/device.hpp>
#include <gradcheck/op.hpp>

#include <optional>
#include <unordered_map>

// The authority: an op's definition at 50 digits, differentiated mechanically. Costs are those of
// Tape::cost. In a frame given here, what the device drew follows the inputs.

namespace gradcheck {

/// The cost of the whole definition, if it is at most `most`.
std::optional<Index> definition_cost(const Call& call, const Frame& frame, Index most);

/// Evaluates pieces of the definition on one thread, and adds up what they give.
class Definition : private Terms {
  public:
    Definition(const Call& call, const Frame& frame);

    /// Adds `step` times each direction to the inputs, at 50 digits. Call it first.
    void displace(double step) { step_ = step; }

    void evaluate(const Shape& piece);
    void evaluate_all();

    [[nodiscard]] DoubleDouble element(const Slot& slot, Index position) const;

  private:
    Real read(std::size_t input, Index position) override;
    void add(std::size_t output, Index position, Real term) override;

    const Call* call_;
    const Frame* frame_;
    double step_ = 0;
    Tape tape_{Tape::Mode::precise};
    std::vector<std::unordered_map<Index, Real>> inputs_;
    std::vector<std::unordered_map<Index, Real>> outputs_;
};

/// One element, from only the pieces that bear on it; nothing if they cost more than `most`.
std::optional<DoubleDouble> define_element(const Call& call, const Frame& frame, const Slot& slot,
                                           Index position, Index most);

} // namespace gradcheck
