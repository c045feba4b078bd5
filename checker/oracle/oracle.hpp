#pragma once

#include "base/core/frame_lists.hpp"
#include "checker/data/inputs.hpp"
#include "checker/oracle/standard.hpp"
#include "checker/verdict/acceptable.hpp"

#include <stdexcept>

namespace gradcheck {

/// An oracle contradicts itself: a fault of the checker, not of the device.
class OracleFault : public std::runtime_error {
  public:
    using std::runtime_error::runtime_error;
};

/// One run of a device, about which an oracle is asked.
struct Question {
    const Case& spec;
    const Call& call; ///< Up to the last pass that ran.
    const Data& data;
    const Standard& standard;
    Device* device; ///< Null for recorded results.
    /// Only for what the device drew, and for finite differences, which probe the device itself.
    const Frame& run;
    std::uint64_t seed;
    /// From 0. An oracle that samples starts with few shadows, and takes more for a greater effort.
    int effort = 0;
    std::optional<Tier> tier; ///< A stricter one than the standard's, which is being tried first.
    bool once = false;        ///< No other run will be held to the answer, so it need not be kept.
};

/// Whether a variation whose true values are these is worth the cost of its budget.
using Promising = std::function<bool(const Tensor& truth)>;

/// How badly a tensor failed. Both are small if it was for its errors as a whole.
struct Shortfall {
    double share = 0; ///< Of its elements.
    double worst = 0; ///< As Element::budget_used.
};

/// Says what is acceptable. One serves one set of data, for any number of runs and devices.
class OracleInterface {
  public:
    virtual ~OracleInterface() = default;

    /// As TensorResult::oracle has it.
    [[nodiscard]] virtual std::string_view name() const = 0;

    /// A run's passes are asked about in order, from 0. The answer is valid as long as the question
    /// is. Throws OracleFault, and Crash if it runs the device.
    virtual Expectation expect(const Question& question, int order) = 0;

    /// The next that could acquit a tensor that failed at the question's.
    [[nodiscard]] virtual std::optional<int> greater_effort(const Question& /*question*/,
                                                            const Shortfall& /*shortfall*/) const {
        return std::nullopt;
    }

    /// A second look at an element that failed. Returns what the failure's message should add.
    virtual std::string confirm(const Acceptable& /*acceptable*/, Index /*position*/) { return {}; }

    /// Frees what it holds of the orders up to this one.
    virtual void forget(int /*order*/) {}

    /// Whether its budgets are derived from the op's own formulas.
    [[nodiscard]] virtual bool is_precise() const { return false; }

    /// Whether it tries each tier in turn, by default up to eager, to say which one a kernel needs.
    [[nodiscard]] virtual bool finds_tier() const { return false; }

    /// If not empty, why what it has said is not sure enough to fail a kernel.
    [[nodiscard]] virtual std::string caveat() const { return {}; }

    /// What another call, other data or another standard would give, as a diagnosis asks. None if
    /// it cannot say.
    virtual std::optional<Acceptable> vary(const Question& /*question*/, const Slot& /*slot*/,
                                           const Promising& /*promising*/) {
        return std::nullopt;
    }

    /// What that costs, in elements, if the call's size does not show it.
    [[nodiscard]] virtual double work_of_variation() const { return 0; }

    /// Whether it gives every element's true value, and can `vary`.
    [[nodiscard]] bool knows_truth() const { return is_precise() || finds_tier(); }
};

/// `call` has the highest order that any question will have.
using MakeOracle = std::function<std::unique_ptr<OracleInterface>(const Call& call)>;

/// Every slot of the order, with nothing said of it yet.
inline Expectation blank_expectation(const Question& question, int order,
                                     const std::optional<Obstacle>& obstacle = {}) {
    Expectation expected;
    for (const Slot& slot : slots_of_order(question.call, order)) {
        expected.tensors.push_back(
            blank_acceptable(slot, question.call.dtype, question.standard.precisions[order]));
        expected.tensors.back().obstacle = obstacle;
    }
    return expected;
}

} // namespace gradcheck
