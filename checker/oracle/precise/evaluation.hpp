#pragma once

#include "base/array/arithmetic.hpp"
#include "checker/data/inputs.hpp"
#include "checker/oracle/precise/graph_runs.hpp"
#include "checker/oracle/standard.hpp"
#include "checker/verdict/acceptable.hpp"

namespace gradcheck {

/// One pass of an op's analytic kernels on one set of data, on tracked numbers: true values with
/// their budgets. See confirm.hpp for what vouches for them. Copies are cheap.
class Evaluation {
  public:
    struct Problem {
        Call call;
        Data data;
        std::vector<Drawn> draws;

        /// The data, with the draws after the inputs, as a definition reads it.
        [[nodiscard]] Frame frame_with_draws() const;
    };

    /// `fused`: a graph runs as one kernel.
    Evaluation(std::shared_ptr<const Problem> problem, int order, const Precision& precision,
               bool fused = false);
    Evaluation(Problem problem, int order, const Precision& precision, bool fused = false)
        : Evaluation(std::make_shared<const Problem>(std::move(problem)), order, precision, fused) {
    }

    /// With each node's own precision. A graph takes more shadows for a greater effort.
    Evaluation(std::shared_ptr<const Problem> problem, int order, const Standard& standard,
               int effort);

    static constexpr int greatest_effort = 2;

    [[nodiscard]] const Problem& problem() const { return *problem_; }
    [[nodiscard]] int order() const { return order_; }
    [[nodiscard]] const ErrorModel& model() const { return *arithmetic_.model; }

    // Variations, under the same error model otherwise.
    [[nodiscard]] Evaluation of_order(int order) const;
    [[nodiscard]] Evaluation along(Tensors directions) const;
    [[nodiscard]] Evaluation choosing(Choice choice) const;
    [[nodiscard]] Evaluation as_shadow(Shadow shadow) const;
    [[nodiscard]] Evaluation without_storage() const;

    /// For each slot of the order.
    [[nodiscard]] std::vector<Acceptable> run() const;

    /// The same for orders 0 and 1, if the op has a way to find both at once.
    [[nodiscard]] std::optional<std::array<std::vector<Acceptable>, 2>> run_with_gradients() const;

  private:
    [[nodiscard]] Evaluation with_models(const std::function<void(ErrorModel&)>& change) const;
    [[nodiscard]] Arrays load_draws(const Arithmetic& arithmetic) const;
    [[nodiscard]] std::vector<Acceptable>
    described(const std::shared_ptr<const Arithmetic>& arithmetic, const Arrays& arrays) const;

    std::shared_ptr<const Problem> problem_;
    int order_;
    Precision precision_;
    Arithmetic arithmetic_; ///< In a graph: between its nodes.
    std::vector<NodeModels> nodes_;
    int effort_ = 0;
};

} // namespace gradcheck
