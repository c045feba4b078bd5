#pragma once

#include "array/arithmetic.hpp"
#include "checker/draws.hpp"
#include "checker/inputs.hpp"
#include "checker/truth.hpp"

#include <list>

namespace gradcheck {

/// The true values of one case on one set of data, with their budgets. It runs the op's analytic
/// kernels on tracked numbers; see confirm.hpp for what vouches for them.
class PreciseOracle {
  public:
    PreciseOracle(Call call, Data data, std::vector<Drawn> draws = {});

    /// For each slot of that order. `fused`: a graph runs as one kernel. Kept for later calls.
    const std::vector<Truth>& truths(int order, const Precision& precision, bool fused = false);

    /// The slots of one order, on other numbers or in other directions. `arithmetic` must outlive
    /// them.
    [[nodiscard]] std::vector<Truth> evaluate(const Arithmetic& arithmetic, int order,
                                              const Tensors& directions) const;

    /// Frees what was kept.
    void forget() { passes_.clear(); }

    [[nodiscard]] const Call& call() const { return call_; }

    /// The data, with the draws after the inputs, as a definition reads it.
    [[nodiscard]] Frame frame_with_draws() const;

  private:
    struct Pass {
        int order;
        Precision precision;
        bool fused;
        Arithmetic arithmetic;
        std::vector<Truth> truths;
    };

    Call call_;
    Data data_;
    std::vector<Drawn> draws_;
    std::list<Pass> passes_;
};

} // namespace gradcheck
