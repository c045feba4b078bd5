#pragma once

#include <gradcheck/device.hpp>

#include <array>

// A plain function that a device brings as the truth for an op of its own. It is recorded once on a
// set of data, and then replayed in fp64 as right kernels might have computed it.

namespace gradcheck {

/// What a right kernel may round.
struct Latitude {
    Precision precision;
    /// False: only the accumulator rounds, whatever the tier and the function's own casts allow.
    bool stores = true;
    /// Any result that is wider than the working dtype may have passed through it.
    bool narrows_results = false;

    bool operator==(const Latitude&) const = default;
};

/// One run of a recording.
struct Replay {
    enum class Kind : std::uint8_t {
        shadow,  ///< It rounds on a stretched grid, and keeps the truth's choices.
        aligned, ///< The same on the dtype's own grid.
        side,    ///< It does not round, but makes choices that rounding could have made.
    };
    Kind kind = Kind::shadow;
    Latitude latitude;
    std::uint64_t seed = 0;
    int number = 0;

    /// A side whose inputs also move off any kink or tie that they lie on exactly.
    [[nodiscard]] bool is_nudged() const {
        return kind == Kind::side && number % 4 < 2 && latitude.precision.kinks == Kinks::either;
    }
};

/// Noise of fp64's own size would be rounded away, so a shadow has this much more of it.
inline double noise_gain(const Precision& precision) {
    return precision.accumulator == DType::fp64 ? 0x1p19 : 1;
}

/// What a recording shows of one result.
struct Provenance {
    Index longest_sum = 0;
    Index fewest_sums = 0;
    bool computed = false; ///< It is more than a rearrangement of inputs and constants.
    /// By tier, up to eager: a value behind it may be rounded to storage.
    std::array<bool, 3> stores{};
    /// For strict and for saved: it may itself have passed through 16 bits.
    std::array<bool, 2> narrowed{};
    Index decays = 0; ///< Of the gradient of a recurrence's gate: the steps of that recurrence.
};

/// What a recording shows as a whole.
struct Outline {
    int order = -1;         ///< The last pass that it has.
    std::string reason;     ///< Why it has no more.
    bool lost = false;      ///< The function has more, but they cannot be followed.
    std::string caveat;     ///< If not empty, why the truth is not sure enough to fail a kernel.
    bool chooses = false;   ///< It has sides.
    bool overflows = false; ///< An exponential left the range of fp64.
    double work = 0;        ///< Of one replay, in elements.
    Index decays = 0;       ///< The steps of its longest gated recurrence.
    std::vector<std::string> untaken; ///< The branches of which the data took one side only.
    std::vector<Provenance> results;  ///< By slot.
    Tensors truth;                    ///< By slot, in fp64.
};

struct Replayed {
    /// By slot, in fp64. Empty if the run broke down, or if a side is the truth's own.
    Tensors results;
    /// Of a side, by slot: several of the choices that it changed may add up in one element.
    std::vector<std::uint8_t> sums_choices;
};

class Recording {
  public:
    virtual ~Recording() = default;
    [[nodiscard]] virtual const Outline& outline() const = 0;
    /// Throws Crash.
    virtual Replayed replay(const Replay& replay) = 0;
};

/// A Device may be this too.
class References {
  public:
    virtual ~References() = default;
    [[nodiscard]] virtual bool has_reference(const Call& call) = 0;
    /// Of the passes up to `call.order`, on the inputs, grad_outputs and directions of `data`.
    /// Throws Crash.
    [[nodiscard]] virtual std::unique_ptr<Recording> record(const Call& call,
                                                            const Frame& data) = 0;
};

/// The device's references, if it has one for the call.
inline References* references_for(Device& device, const Call& call) {
    auto* references = dynamic_cast<References*>(&device);
    return !call.definition && references != nullptr && references->has_reference(call) ? references
                                                                                        : nullptr;
}

} // namespace gradcheck
