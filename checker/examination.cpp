#include "checker/examination.hpp"

#include "base/core/layout.hpp"
#include "base/core/random.hpp"
#include "checker/diagnosis/diagnosis.hpp"
#include "checker/oracle/differences/differences.hpp"
#include "checker/run/guarded.hpp"
#include "checker/run/memory_estimate.hpp"
#include "checker/verdict/bias.hpp"
#include "checker/verdict/exact_probes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// Further draws for a check that was too weak, and for a bias that has to repeat.
constexpr int redraws = 3;
constexpr int bias_repeats = 2;

/// Bytes from which a case's peak memory matters.
constexpr double large_case = 1e8;

/// The slope of each biased tensor, by name.
using Biases = std::map<std::string, double>;

bool any_failed(std::span<const TensorResult> results) {
    return std::ranges::find(results, Status::fail, &TensorResult::status) != results.end();
}

/// Whether the tensor has a verdict that is no failure.
bool stands(std::span<const TensorResult> results, const std::string& tensor) {
    const auto found = std::ranges::find(results, tensor, &TensorResult::name);
    return found != results.end() && found->status != Status::fail;
}

void fail(TensorResult& result, const char* rule, std::string message) {
    result.status = Status::fail;
    result.rule = rule;
    result.message = std::move(message);
}

/// Every floating operand with gaps and an offset, unless the case lays it out itself.
Call with_strides(Call call) {
    for (auto* operands : {&call.inputs, &call.outputs}) {
        for (Operand& operand : *operands) {
            if (operand.role == Operand::Role::data && operand.memory == Memory{}) {
                operand.memory.kind = Memory::Kind::strided;
            }
        }
    }
    return call;
}

class Examination {
  public:
    Examination(Device& device, Trials& trials, const CheckOptions& options, Result& result,
                const Judge& judge)
        : device_(device), trials_(trials), options_(options), result_(result), judge_(judge),
          call_(trials.call()), by_fd_(options.oracle == Oracle::fd || !call_.definition),
          standard_(standard_for(trials.spec(), call_, options.policy, device.info().policy,
                                 runs_fused(device, call_))) {
        // A device is told once for all passes, so it gets the strictest. 0 keeps every bit.
        call_.operand_bits =
            std::ranges::max(standard_.precisions, {}, [](const Precision& precision) {
                return precision.operand_bits > 0 ? precision.operand_bits : 64;
            }).operand_bits;
        for (Node& node : call_.nodes) {
            node.call.operand_bits = call_.operand_bits;
        }
    }

    void run() {
        support_ = support_for(device_, call_);
        first_.reason = support_.reason;
        if (support_.order >= 0) {
            call_ = up_to_order(call_, support_.order);
            first_ = execute(device_, call_, trials_[0].data().frame);
            first_.reason = first_.reason.empty() ? support_.reason : first_.reason;
        }
        if (first_.order >= 0) {
            call_ = up_to_order(call_, first_.order);
            judge_device();
        }
        for (const Slot& slot : slots(trials_.call())) {
            const bool auxiliary =
                slot.order == 0 && call_.outputs[slot.operand].role == Operand::Role::auxiliary;
            if (slot.order > first_.order && !auxiliary) {
                tensors().push_back(
                    {.name = slot.name,
                     .order = slot.order,
                     .status = Status::unsupported,
                     .message = first_.reason.empty()
                                    ? fmt::format("the device stops at order {}", first_.order)
                                    : first_.reason,
                     .precision = standard_.precisions[slot.order],
                     .shape = slot.shape,
                     .elements = element_count(slot.shape)});
            } else if (TensorResult* result = find(tensors(), slot.name);
                       result != nullptr && !by_fd_) {
                result->oracle = name(Oracle::precise);
            }
        }
    }

  private:
    std::vector<TensorResult>& tensors() { return result_.tensors; }

    static TensorResult* find(std::vector<TensorResult>& results, const std::string& name) {
        const auto found =
            std::find_if(results.begin(), results.end(),
                         [&](const TensorResult& result) { return result.name == name; });
        return found == results.end() ? nullptr : &*found;
    }

    bool failed() { return any_failed(tensors()); }

    [[nodiscard]] std::uint64_t stream() const {
        return substream(substream(stable_hash(trials_.spec().id), trials_.spec().seed),
                         options_.seed);
    }

    void judge_device() {
        // A large case runs on strides first, so that those buffers and the oracle's are not held
        // at once. If no other results are then left to judge, the oracle keeps nothing.
        bool keeps = true;
        if (memory_estimate(call_) > large_case) {
            const bool settled =
                support_.strides ? differences(on_strides()).empty() : device_.info().deterministic;
            keeps = !settled || trials_.devices_to_come > 0;
        }
        Biases suspects;
        tensors() =
            judge(0, first_, call_,
                  [&](PreciseOracle& oracle, int order, std::span<const TensorResult> found) {
                      keeps = keeps || any_failed(found);
                      suspects.merge(biases(oracle, order, first_, found));
                      if (!keeps) {
                          oracle.forget(order);
                      }
                  });
        if (!failed()) {
            redraw_weak_checks();
        }
        judge_bias(std::move(suspects));
        trials_.forget_redraws();
        if (!by_fd_ && !failed()) {
            add_violations(
                run_exact_probes(device_, call_, trials_[0].data().frame, stream(), tensors()),
                tensors());
        }
        run_again();
        if (options_.diagnose && failed()) {
            explain();
        }
    }

    void explain() {
        Trial& trial = trials_[0];
        diagnose({trials_.spec(), call_, standard_, trial.data(), first_.frame,
                  by_fd_ ? nullptr : trial.oracle_for(first_.frame), &device_, options_.seed,
                  result_.repeatable,
                  [this](const Execution& run, const Call& call) { return judge(0, run, call); }},
                 tensors());
    }

    std::vector<TensorResult> judge(int attempt, const Execution& run, const Call& call,
                                    const Trial::AfterPass& after_pass = {}) {
        Trial& trial = trials_[attempt];
        std::vector<TensorResult> results =
            by_fd_ ? judge_(device_, up_to_order(call, run.order), trial.data(), run.frame,
                            standard_.precisions, substream(stream(), attempt))
                   : trial.judge(run.frame, run.order, standard_, after_pass);
        add_violations(run.violations, results);
        return results;
    }

    /// A violation of a whole pass goes to that pass's first tensor.
    static void add_violations(const std::vector<Violation>& violations,
                               std::vector<TensorResult>& results) {
        for (const Violation& violation : violations) {
            TensorResult* result = find(results, violation.tensor);
            for (auto other = results.begin(); result == nullptr && other != results.end();
                 ++other) {
                result = other->order >= violation.order ? &*other : nullptr;
            }
            if (result != nullptr) {
                fail(*result, "memory",
                     result->rule == "memory" ? result->message + "; " + violation.message
                                              : violation.message);
                result->diagnosis.push_back({violation.kind, violation.message});
            }
        }
    }

    /// Adopts the failures that a further run found.
    void adopt_failures(std::vector<TensorResult>& further, const char* rule,
                        const std::string& context) {
        for (TensorResult& found : further) {
            TensorResult* result = find(tensors(), found.name);
            if (found.status == Status::fail && result != nullptr &&
                result->status != Status::fail) {
                found.rule = rule != nullptr ? rule : found.rule;
                found.message.insert(0, context);
                *result = std::move(found);
            }
        }
    }

    void redraw_weak_checks() {
        const auto weak = [this](const TensorResult& result) {
            return result.status == Status::inconclusive && result.sensitivity &&
                   trials_[0].data().redrawable.at(result.order);
        };
        for (int attempt = 1;
             attempt <= redraws && std::any_of(tensors().begin(), tensors().end(), weak);
             ++attempt) {
            const Execution run = execute(device_, call_, trials_[attempt].data().frame);
            std::vector<TensorResult> further = judge(attempt, run, call_);
            for (const TensorResult& found : further) {
                if (TensorResult* result = find(tensors(), found.name);
                    result != nullptr && weak(*result) && found.status == Status::pass &&
                    found.sensitivity) {
                    *result = found;
                    result->message =
                        fmt::format("on draw {}, the first being too weak a check", attempt + 1);
                }
            }
            adopt_failures(further, nullptr, fmt::format("on draw {}: ", attempt + 1));
        }
    }

    /// The significant biases of one order's tensors, among those that have not failed.
    Biases biases(PreciseOracle& oracle, int order, const Execution& run,
                  std::span<const TensorResult> verdicts) {
        Biases found;
        const Precision& precision = standard_.precisions[order];
        for (const Truth& truth : oracle.truths(order, precision, standard_.fused)) {
            if (stands(verdicts, truth.slot.name) && trials_[0].data().redrawable.at(order)) {
                if (const auto bias = significant_bias(run.frame[truth.slot], truth, precision)) {
                    found[truth.slot.name] = *bias;
                }
            }
        }
        return found;
    }

    void judge_bias(Biases suspects) {
        std::erase_if(suspects,
                      [&](const auto& suspect) { return !stands(tensors(), suspect.first); });
        for (int attempt = 1; attempt <= bias_repeats && !suspects.empty(); ++attempt) {
            const Execution run = execute(device_, call_, trials_[attempt].data().frame);
            PreciseOracle* oracle = trials_[attempt].oracle_for(run.frame);
            Biases again;
            for (int order = 0; oracle != nullptr && order <= run.order; ++order) {
                again.merge(biases(*oracle, order, run, tensors()));
            }
            std::erase_if(suspects, [&](const auto& suspect) {
                return again[suspect.first] * suspect.second <= 0;
            });
        }
        for (const auto& [tensor, bias] : suspects) {
            fail(*find(tensors(), tensor), "bias",
                 fmt::format("each element is within budget, but together they are {:.2g}% too {}, "
                             "on fresh data too",
                             100 * std::abs(bias), bias > 0 ? "large" : "small"));
        }
    }

    /// The tensors of `run` whose bits differ from the first run's.
    std::vector<std::string> differences(const Execution& run) {
        std::vector<std::string> names;
        for (const Slot& slot : slots(up_to_order(call_, run.order))) {
            if (!same_bits(run.frame[slot], first_.frame[slot])) {
                names.push_back(slot.name);
            }
        }
        return names;
    }

    /// Results that have the first run's bits need no second verdict. Returns whether they have.
    bool judge_rerun(const Execution& run, const Call& call, const char* rule,
                     const std::string& context) {
        const bool same = differences(run).empty();
        if (run.order >= 0 && !(same && run.violations.empty())) {
            std::vector<TensorResult> further = judge(0, run, call);
            adopt_failures(further, rule, context);
        }
        return same && run.order == first_.order;
    }

    const Execution& on_strides() {
        if (!on_strides_) {
            on_strides_ = execute(device_, with_strides(call_), trials_[0].data().frame,
                                  support_.output_strides);
            if (on_strides_->order == first_.order && differences(*on_strides_).empty()) {
                on_strides_->frame = first_.frame; // One copy will do.
            }
        }
        return *on_strides_;
    }

    /// A run on other strides that gives the same bits serves as the second run too.
    void run_again() {
        const Frame& data = trials_[0].data().frame;
        const bool draws = has_draws(call_);
        if (support_.strides && !failed()) {
            if (judge_rerun(on_strides(), with_strides(call_), "strides",
                            "only with non-contiguous tensors: ") &&
                !draws) {
                result_.repeatable = true;
            }
        }
        if (result_.repeatable || draws) {
            return;
        }
        const Execution second = execute(device_, call_, data);
        result_.repeatable = failed() ? differences(second).empty()
                                      : judge_rerun(second, call_, "repeat", "on a second run: ");
        for (const std::string& tensor : differences(second)) {
            if (TensorResult* result = find(tensors(), tensor); result != nullptr &&
                                                                result->status != Status::fail &&
                                                                device_.info().deterministic) {
                fail(*result, "repeat",
                     "a second run gave other bits, though the device claims to be deterministic");
            }
        }
    }

    Device& device_;
    Trials& trials_;
    const CheckOptions& options_;
    Result& result_;
    const Judge& judge_;
    Call call_;
    bool by_fd_;
    Standard standard_;
    Support support_;
    Execution first_;
    std::optional<Execution> on_strides_;
};

} // namespace

void examine(Device& device, Trials& trials, const CheckOptions& options, Result& result,
             const Judge& judge) {
    Examination(device, trials, options, result, judge).run();
}

} // namespace gradcheck
