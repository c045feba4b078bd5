#include "checker/oracle/shadow/shadow.hpp"

#include "checker/oracle/shadow/budget.hpp"

#include <algorithm>

namespace gradcheck {
namespace {

using namespace shadowing;

/// By effort. An error passes 8 deviations, as 48 shadows measure them, once in 5 billion elements.
constexpr std::array shadow_counts{4, 8, 16, 48};
constexpr std::array side_counts{0, 0, 16, 48};

/// Among millions of elements, four shadows all miss the size of some error by luck. If no more
/// than this share fail, eight are likely to do.
constexpr double unlucky_share = 1e-4;

bool has_nan(const Frame& data) {
    return std::ranges::any_of(tensors_read(data, 2), [](const Tensor& tensor) {
        return std::ranges::any_of(tensor.values(), [](double x) { return std::isnan(x); });
    });
}

Latitude latitude_of(const Question& question, int order) {
    Precision precision = question.standard.precisions[order];
    precision.tier = question.tier.value_or(precision.tier);
    return {precision, true,
            precision.tier >= Tier::eager && !question.standard.tier_is_assumed.at(order)};
}

/// One recording, and what it is of.
struct Study {
    Call call;
    Frame data;
    std::shared_ptr<Ensemble> ensemble;
    bool nan_in_data = false;

    [[nodiscard]] bool serves(const Question& question) const {
        const auto place = [](const Tensor& tensor) { return tensor.data(); };
        return ensemble && call.dtype == question.call.dtype && call.order >= question.call.order &&
               call.attrs == question.call.attrs &&
               std::ranges::equal(call.inputs, question.call.inputs, {}, &Operand::differentiated,
                                  &Operand::differentiated) &&
               std::ranges::equal(tensors_read(data, question.call.order),
                                  tensors_read(question.data.frame, question.call.order), {}, place,
                                  place);
    }
};

class ShadowOracle final : public OracleInterface {
  public:
    explicit ShadowOracle(References& references) : references_(&references) {}

    [[nodiscard]] std::string_view name() const override { return shadow_oracle_name; }
    [[nodiscard]] bool finds_tier() const override { return true; }
    [[nodiscard]] std::string caveat() const override { return own_.ensemble->outline().caveat; }
    [[nodiscard]] double work_of_variation() const override {
        return own_.ensemble ? own_.ensemble->outline().work : 0;
    }

    Expectation expect(const Question& question, int order) override {
        asked_order_ = order;
        return expectation_of(study_for(question, own_), question, order);
    }

    [[nodiscard]] std::optional<int> greater_effort(const Question& question,
                                                    const Shortfall& shortfall) const override {
        if (!could_mend(question, shortfall)) {
            return std::nullopt;
        }
        const bool unlucky = shortfall.share > 0 && shortfall.share <= unlucky_share;
        return question.effort == 0 && !unlucky ? thorough_effort : question.effort + 1;
    }

    std::optional<Acceptable> vary(const Question& question, const Slot& slot,
                                   const Promising& promising) override {
        const Study& study = own_.serves(question) ? own_ : study_for(question, varied_);
        const std::vector<Slot> all = slots(study.call);
        const auto n = std::ranges::find(all, slot.name, &Slot::name) - all.begin();
        const Outline& outline = study.ensemble->outline();
        if (slot.order > outline.order || (promising && !promising(outline.truth.at(n)))) {
            return std::nullopt;
        }
        Question thorough = question;
        thorough.effort = thorough_effort;
        for (Acceptable& tensor : expectation_of(study, thorough, slot.order).tensors) {
            if (tensor.slot.name == slot.name && tensor.has_bounds()) {
                return std::move(tensor);
            }
        }
        return std::nullopt;
    }

  private:
    [[nodiscard]] bool could_mend(const Question& question, const Shortfall& shortfall) const {
        const Latitude latitude = latitude_of(question, asked_order_);
        // Before a looser tier, only what more shadows or the sides are likely to mend.
        if (question.effort == 0) {
            return !question.tier || (shortfall.share < 0.05 && shortfall.worst < 16) ||
                   own_.ensemble->has_sides(latitude, 4);
        }
        if (question.effort != thorough_effort || question.tier) {
            return question.effort < thorough_effort;
        }
        const bool has_gate = own_.ensemble->outline().decays > 0;
        return (shortfall.share < 0.01 && shortfall.worst < 2) ||
               (has_gate && shortfall.worst < 100) ||
               own_.ensemble->has_sides(latitude, side_counts[thorough_effort]) ||
               (shortfall.share < 0.01 && own_.ensemble->outline().chooses);
    }

    const Study& study_for(const Question& question, Study& kept) const {
        if (!kept.serves(question)) {
            kept = {};
            kept = {question.call, question.data.frame,
                    std::make_shared<Ensemble>(
                        references_->record(question.call, question.data.frame), question.seed),
                    has_nan(question.data.frame)};
        }
        return kept;
    }

    static Expectation expectation_of(const Study& study, const Question& question, int order) {
        const Outline& outline = study.ensemble->outline();
        if (order > outline.order) {
            return blank_expectation(question, order, Obstacle{outline.reason, !outline.lost});
        }
        Expectation expected = expectation_from(
            {study.ensemble, slots(study.call), study.call.dtype, order,
             latitude_of(question, order), question.standard.precisions[order].tier,
             shadow_counts.at(question.effort), side_counts.at(question.effort), study.nan_in_data,
             study.data.inputs, !question.tier && question.effort > thorough_effort});
        if (order == 0) {
            expected.omissions = outline.untaken;
        }
        return expected;
    }

    References* references_;
    int asked_order_ = 0;
    Study own_;
    Study varied_;
};

} // namespace

std::unique_ptr<OracleInterface> shadow_oracle(References& references) {
    return std::make_unique<ShadowOracle>(references);
}

} // namespace gradcheck
