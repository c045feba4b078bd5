#include "checker/examine/examination.hpp"

#include "base/core/text.hpp"
#include "checker/diagnosis/diagnosis.hpp"
#include "checker/examine/exact_probes.hpp"
#include "checker/examine/reruns.hpp"
#include "checker/examine/wider_run.hpp"
#include "checker/run/memory_estimate.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// If one draw in ten is too weak a check by bad luck, four all are once in 10,000 cases. A case of
/// a few rows may be unlucky every other time, and costs little under the precise oracle.
int most_redraws(const Sitting& sitting) {
    constexpr double small_case = 1e6;
    return sitting.trial.oracle().is_precise() && memory_estimate(sitting.call) < small_case ? 11
                                                                                             : 3;
}

/// Bytes from which a case's peak memory matters.
constexpr double large_case = 1e8;

/// A device is told once for all passes how many bits a product may keep, so it gets the most.
Call as_policy_asks(Call call, const Standard& standard) {
    const auto most_bits = [](const std::vector<Precision>& precisions) {
        return std::ranges::max(precisions, {},
                                [](const Precision& precision) {
                                    return precision.operand_bits > 0 ? precision.operand_bits : 64;
                                })
            .operand_bits;
    };
    call.operand_bits = most_bits(standard.precisions);
    call.fp8_overflow = standard.precisions[0].fp8_overflow;
    for (std::size_t n = 0; n < call.nodes.size(); ++n) {
        call.nodes[n].call.operand_bits =
            standard.nodes.empty() ? call.operand_bits : most_bits(standard.nodes[n]);
    }
    return call;
}

/// Lists what the call asks for. An output that is optional is asked for only if it came.
void list_tensors(const Call& call, const Standard& standard, const Execution& run,
                  std::string_view oracle, Dossier& dossier) {
    for (const Slot& slot : judged_slots(call)) {
        const bool came = slot.order <= run.order && run.frame[slot];
        if (came) {
            dossier.tensors.push_back({slot, standard.precisions[slot.order], std::string(oracle)});
        } else if (slot.order > 0 || call.outputs[slot.operand].role != Operand::Role::auxiliary) {
            dossier.tensors.push_back({slot, standard.precisions[slot.order]});
            dossier.evidence.push_back({Evidence::Kind::unsupported, slot.name,
                                        run.reason.empty()
                                            ? fmt::format("the device stops at order {}", run.order)
                                            : run.reason});
        }
    }
}

/// For a Scene, which must not outlive the arguments.
auto judge_by(const Trial& trial, const Execution& run, const Call& call, Device* device,
              const Dossier& dossier) {
    return [&, device](const Standard& standard) {
        return conclude({.tensors = dossier.tensors,
                         .evidence = trial.judge(run, call, standard, device)})
            .tensors;
    };
}

/// Another draw is still the data that the case asks for, so it may settle what one left open.
void redraw_weak_checks(const Sitting& sitting, Trials& trials, Dossier& dossier) {
    const auto is_weak = [&](const TensorResult& tensor) {
        return tensor.status == Status::inconclusive && tensor.sensitivity &&
               trials[0].data().redrawable.at(tensor.order);
    };
    for (int draw = 1; draw <= most_redraws(sitting) && !has_fault(dossier.evidence) &&
                       std::ranges::any_of(conclude(dossier).tensors, is_weak);
         ++draw) {
        const Execution run = execute(sitting.device, sitting.call, trials[draw].data().frame);
        append(dossier.evidence, refusal_of(run, sitting.call, "another draw of the data"));
        for (Evidence& it :
             trials[draw].judge(run, sitting.call, sitting.standard, &sitting.device)) {
            if (it.kind == Evidence::Kind::fault) {
                it.message.insert(0, fmt::format("on draw {}: ", draw + 1));
            }
            dossier.evidence.push_back(std::move(it));
        }
    }
    trials.forget_redraws();
    // A sharper draw does not explain a NaN in an earlier one.
    if (conclude(dossier).status == Status::pass) {
        append(dossier.evidence, undecided_elements(dossier.evidence));
    }
}

/// A pass of `jvp.y` is easily taken for one of the op's forward-mode rule.
Record origin_of_jvps(const Call& call, const Record& evidence) {
    Record remarks;
    for (const Slot& slot : slots_of_order(call, 2)) {
        for (const Evidence& it : evidence) {
            if (slot.kind == Slot::Kind::jvp && it.tensor == slot.name &&
                it.kind == Evidence::Kind::agreement) {
                remarks.push_back({.tensor = slot.name,
                                   .message = "obtained by differentiating the backward, and not "
                                              "by forward mode, which the mode fwd checks",
                                   .draw = it.draw});
            }
        }
    }
    return remarks;
}

} // namespace

Standard standard_of(Device& device, Trials& trials, const Call& call,
                     const CheckOptions& options) {
    const auto under = [&](const Policy& declared) {
        return standard_for(trials.spec(), call, options.policy, declared,
                            runs_fused(device, call));
    };
    Standard standard = under(device.info().policy);
    if (call.definition || !is_wider(DType::fp32, call.dtype) || !trials[0].oracle().finds_tier()) {
        return standard;
    }
    Policy lenient = device.info().policy;
    lenient.rules.push_back({.tier = Tier::eager});
    const std::vector<Precision> precisions = under(lenient).precisions;
    for (std::size_t order = 0; order < precisions.size(); ++order) {
        standard.tier_is_assumed.at(order) = precisions[order] != standard.precisions[order];
    }
    standard.precisions = precisions;
    return standard;
}

void examine(Device& device, Trials& trials, const Call& wanted, const CheckOptions& options,
             Dossier& dossier) {
    const Standard standard = standard_of(device, trials, trials.call(), options);
    const Call asked = as_policy_asks(wanted, standard);
    const Support support = support_for(device, asked);
    Execution first;
    if (support.order >= 0) {
        first = execute(device, up_to_order(asked, support.order), trials[0].data().frame);
    }
    first.reason = first.reason.empty() ? support.reason : first.reason;
    list_tensors(asked, standard, first, first.order < 0 ? "" : trials[0].oracle().name(), dossier);
    if (first.order < 0) {
        return;
    }

    const Call call = up_to_order(asked, first.order);
    const Trial& trial = trials[0];
    const Sitting sitting{device, support, call, standard, trial, first};
    Reruns reruns(sitting);
    // A large case runs on strides first, so that those buffers and the oracle's are not held at
    // once. If no other results are then left to judge, the oracle keeps nothing.
    const bool keeps =
        memory_estimate(call) <= large_case || !reruns.will_agree() || trials.devices_to_come > 0;
    Record& evidence = dossier.evidence;
    append(evidence, trial.judge(first, call, standard, &device, keeps));
    redraw_weak_checks(sitting, trials, dossier);
    if (call.mode == Mode::rev && device.info().differentiates_backward) {
        append(evidence, origin_of_jvps(call, evidence));
    }
    if (trial.oracle().is_precise() && !has_fault(evidence)) {
        append(evidence, run_exact_probes(device, call, trial.data().frame, trial.stream(),
                                          conclude(dossier).tensors));
    }
    append(evidence, reruns.run(has_fault(evidence)));
    dossier.repeatable = reruns.repeatable();
    if (trial.oracle().finds_tier()) {
        const auto standard_in = [&](const Call& it) {
            return standard_of(device, trials, it, options);
        };
        append(evidence, run_wider(sitting, conclude(dossier).tensors, standard_in, options));
    }
    if (options.diagnose && has_fault(evidence)) {
        const auto judge = [&](const Execution& run, const Call& varied) {
            Dossier other{.tensors = dossier.tensors,
                          .evidence = trial.judge(run, varied, standard, &device)};
            return conclude(other).tensors;
        };
        append(evidence,
               diagnose({trial.question(call, standard, &device, first.frame), trial.oracle(),
                         options.seed, dossier.repeatable, judge,
                         judge_by(trial, first, call, &device, dossier), options.spell_policies},
                        conclude(dossier).tensors));
    }
}

void examine_recorded(Trials& trials, const CheckOptions& options, Dossier& dossier) {
    const Case& spec = trials.spec();
    const Trial& trial = trials[0];
    const Standard standard = standard_for(spec, trials.call(), options.policy, {}, false);
    Execution run{.frame = trial.data().frame, .order = 0};
    run.frame.outputs.resize(trials.call().outputs.size());
    for (const Slot& slot : slots(trials.call())) {
        if (const auto found = spec.recorded.find(slot.name); found != spec.recorded.end()) {
            place_of(slot, trials.call(), run.frame) = make_tensor(
                found->second, {.name = slot.name, .dtype = slot.dtype, .shape = slot.shape}, 0);
            run.order = slot.order;
            dossier.tensors.push_back(
                {slot, standard.precisions[slot.order], std::string(trial.oracle().name())});
        }
    }
    const Call call = up_to_order(trials.call(), run.order);
    append(dossier.evidence, trial.judge(run, call, standard, nullptr));
    if (options.diagnose && has_fault(dossier.evidence)) {
        append(dossier.evidence, diagnose({trial.question(call, standard, nullptr, run.frame),
                                           trial.oracle(),
                                           options.seed,
                                           std::nullopt,
                                           {},
                                           judge_by(trial, run, call, nullptr, dossier),
                                           options.spell_policies},
                                          conclude(dossier).tensors));
    }
}

} // namespace gradcheck
