#include "checker/oracle/precise/precise.hpp"

#include "checker/oracle/precise/confirm.hpp"
#include "checker/oracle/precise/ties.hpp"

#include <gradcheck/result.hpp>

#include <algorithm>
#include <list>
#include <numbers>

namespace gradcheck {
namespace {

/// With 12 stretched shadows, a right kernel passes 6 of their deviations once in 16,000 tensors
/// even if the rule's other terms are all zero. 4 aligned ones try each of up to three formulas.
constexpr int aligned_shadows = 4;
constexpr int stretched_shadows = 12;

Shadow nth_shadow(int index) {
    const auto number = static_cast<std::size_t>(index);
    if (index < aligned_shadows) {
        return {.rounds_scalars = index != 2, .rounds_reciprocals = index >= 2, .formula = number};
    }
    // Spread over a binade by the golden ratio, which keeps any two grids far from a simple ratio.
    const double place = std::fmod(index * std::numbers::phi, 1.0);
    return {.stretch = 0.7 * (1 + place), .formula = number};
}

Shadows shadows_of(const Evaluation& evaluation, const std::vector<Acceptable>& tensors) {
    const bool stores =
        evaluation.model().saved.unit > 0 ||
        (evaluation.model().stage.unit > 0 && !evaluation.problem().call.nodes.empty() &&
         std::ranges::any_of(tensors, [](const auto& it) { return it.bounds->lineage.staged; }));
    if (!stores) {
        return {.remainder = [tensors] { return tensors; }};
    }
    return {aligned_shadows, aligned_shadows + stretched_shadows,
            [evaluation](int index) { return evaluation.as_shadow(nth_shadow(index)).run(); },
            [evaluation] { return evaluation.without_storage().run(); }};
}

class PreciseOracle final : public OracleInterface {
  public:
    PreciseOracle(Call call, bool confirms)
        : call_(std::move(call)), confirmed_order_(confirms ? -1 : call_.order),
          confirmation_{.whole = !confirms} {}

    [[nodiscard]] std::string_view name() const override {
        return gradcheck::name(Oracle::precise);
    }
    [[nodiscard]] bool is_precise() const override { return true; }

    Expectation expect(const Question& question, int order) override {
        if (order == 0 || !problem_) {
            pose(question);
        }
        if (!problem_) {
            return blank_expectation(question, order,
                                     Obstacle{"the results do not show what the device drew"});
        }
        const Standard& standard = question.standard;
        const int effort = is_sampled() ? question.effort : 0;
        Expectation expected{tensors(standard, order, effort), problem_->draws};
        for (const Acceptable& tensor : expected.tensors) {
            if (!question.once) {
                tensor.bounds.hold();
            }
        }
        std::erase_if(expected.draws, [order](const Drawn&) { return order > 0; });
        open_ = with_open_kinks(standard);
        is_final_ = !greater_effort(question, {});
        if (order > confirmed_order_) {
            for (const Acceptable& tensor : tensors(open_, order, 0)) {
                confirm_samples(confirmation_, *problem_, tensor);
            }
            confirmed_order_ = order;
        }
        expected.shadows = shadows_of({problem_, order, standard, effort}, expected.tensors);
        if (order == 1) {
            expected.ties = [open = Evaluation(problem_, order, open_, effort)] {
                return ties_of(open);
            };
        }
        return expected;
    }

    /// An error that a whole tensor shares is measured only as often as there are shadows.
    [[nodiscard]] std::optional<int> greater_effort(const Question& question,
                                                    const Shortfall& /*shortfall*/) const override {
        return is_sampled() && question.effort < Evaluation::greatest_effort
                   ? std::optional(question.effort + 1)
                   : std::nullopt;
    }

    std::string confirm(const Acceptable& acceptable, Index position) override {
        const auto is_confirmed = [&] {
            const std::vector<Acceptable>& open = tensors(open_, acceptable.slot.order, 0);
            const auto own = std::ranges::find(open, acceptable.slot.name,
                                               [](const Acceptable& it) { return it.slot.name; });
            return confirm_element(*problem_, *own, position);
        };
        return confirmation_.whole || !is_final_ || is_confirmed()
                   ? ""
                   : " (the worst is too costly to confirm at 50 digits; a smaller copy of the "
                     "case was)";
    }

    void forget(int order) override {
        known_.remove_if([order](const Known& pass) { return pass.order <= order; });
    }

  private:
    struct Known {
        int order;
        Standard standard; ///< Of that order alone.
        int effort;
        std::vector<Acceptable> tensors;
    };

    [[nodiscard]] bool is_sampled() const { return call_.nodes.size() > 1; }

    /// What the device drew is part of the problem, so a random op's is new for each run.
    void pose(const Question& question) {
        if (!problem_ || has_draws(call_)) {
            known_.clear();
            auto draws = read_draws(call_, question.run);
            problem_ = draws ? std::make_shared<const Evaluation::Problem>(
                                   Evaluation::Problem{call_, question.data, std::move(*draws)})
                             : nullptr;
            confirmation_.samples.clear();
        }
        const Standard open = with_open_kinks(question.standard);
        if (problem_ && question.call.order > confirmed_order_) {
            confirmed_order_ = -1;
            confirmation_ = confirm_kernels(
                question.spec, *problem_, open, question.call.order,
                [&](int order) { return tensors(open, order, 0, question.call.order > 0); });
        }
    }

    /// Kept for other runs and devices. Order 1 may come with order 0, if it will be wanted.
    const std::vector<Acceptable>& tensors(const Standard& standard, int order, int effort,
                                           bool gradients_follow = false) {
        const Standard own{.precisions = {standard.precisions[order]},
                           .fused = standard.fused,
                           .nodes = standard.nodes};
        const auto found = std::ranges::find_if(known_, [&](const Known& pass) {
            return pass.order == order && pass.standard == own && pass.effort == effort;
        });
        if (found != known_.end()) {
            return found->tensors;
        }
        const auto keep = [&](int of_order, std::vector<Acceptable> tensors) -> const auto& {
            return known_.emplace_back(Known{of_order, own, effort, std::move(tensors)}).tensors;
        };
        if (order == 0 && gradients_follow && standard.precisions[1] == standard.precisions[0]) {
            if (auto both = Evaluation(problem_, 1, standard, effort).run_with_gradients()) {
                keep(1, std::move(both->at(1)));
                return keep(0, std::move(both->at(0)));
            }
        }
        return keep(order, Evaluation(problem_, order, standard, effort).run());
    }

    Call call_;
    std::shared_ptr<const Evaluation::Problem> problem_;
    std::list<Known> known_;
    /// The last question's, with open kinks: a definition has conventions of its own on them.
    Standard open_;
    bool is_final_ = true; ///< No greater effort follows a failure of the last answer.
    int confirmed_order_;
    Confirmation confirmation_;
};

} // namespace

std::unique_ptr<OracleInterface> precise_oracle(const Call& call, bool confirms) {
    return std::make_unique<PreciseOracle>(call, confirms);
}

Frame precise_results(const Case& spec, const Call& call, const Data& data,
                      std::vector<Drawn> draws) {
    const auto problem = std::make_shared<const Evaluation::Problem>(
        Evaluation::Problem{call, data, std::move(draws)});
    const Standard standard = standard_for(spec, call, tier_policy(Tier::strict), {}, true);
    const Standard open = with_open_kinks(standard);
    const auto evaluate = [&](const Standard& held_to, int order) {
        return Evaluation(problem, order, held_to, 0).choosing(Choice::even).run();
    };
    const Confirmation confirmation = confirm_kernels(
        spec, *problem, open, call.order, [&](int order) { return evaluate(open, order); });
    Frame frame = data.frame;
    frame.outputs = frame.jvps = Tensors(call.outputs.size());
    frame.grads = frame.grads2 = Tensors(call.inputs.size());
    for (int order = 0; order <= call.order; ++order) {
        const std::vector<Acceptable> confirmed = evaluate(open, order);
        for (const Acceptable& tensor : confirmed) {
            confirm_samples(confirmation, *problem, tensor);
        }
        for (const Acceptable& tensor : open == standard ? confirmed : evaluate(standard, order)) {
            const Slot& slot = tensor.slot;
            place_of(slot, call, frame) =
                tensor.bounds->value.empty()
                    ? Tensor::filled(DType::fp64, slot.shape, 0)
                    : Tensor::from_values(DType::fp64, slot.shape, tensor.bounds->value);
        }
    }
    return frame;
}

} // namespace gradcheck
