#pragma once

#include "base/array/arithmetic.hpp"
#include "checker/data/draws.hpp"
#include "checker/data/inputs.hpp"
#include "checker/oracle/precise/truth.hpp"

#include <list>

namespace gradcheck {

/// The true values of one case on one set of data, with their budgets. It runs the op's analytic
/// kernels on tracked numbers; see confirm.hpp for what vouches for them.
class PreciseOracle {
  public:
    PreciseOracle(Call call, Data data, std::vector<Drawn> draws = {});

    /// For each slot of that order. `fused`: a graph runs as one kernel. Kept for later calls.
    const std::vector<Truth>& truths(int order, const Precision& precision, bool fused = false);

    /// Finds the truths of order 0, and those of order 1 if the op can find both at once.
    /// `precisions` has one entry for each order that will be asked for.
    void prepare(std::span<const Precision> precisions, bool fused);

    /// The slots of one order, on other numbers or in other directions. `arithmetic` must outlive
    /// them.
    [[nodiscard]] std::vector<Truth> evaluate(const Arithmetic& arithmetic, int order,
                                              const Tensors& directions) const;

    /// Frees what was kept of the orders up to this one.
    void forget(int order);

    [[nodiscard]] const Call& call() const { return call_; }

    /// The data, with the draws after the inputs, as a definition reads it.
    [[nodiscard]] Frame frame_with_draws() const;

  private:
    struct Pass {
        int order;
        Precision precision;
        bool fused;
        std::shared_ptr<const Arithmetic> arithmetic;
        std::vector<Truth> truths;
    };

    [[nodiscard]] const Pass* find(int order, const Precision& precision, bool fused) const;
    [[nodiscard]] Pass start(int order, const Precision& precision, bool fused) const;
    [[nodiscard]] Arrays load_draws(const Arithmetic& arithmetic) const;

    Call call_;
    Data data_;
    std::vector<Drawn> draws_;
    std::list<Pass> passes_;
};

} // namespace gradcheck
