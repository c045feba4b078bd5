#include "checker/examine/reruns.hpp"

#include "checker/run/guarded.hpp"

#include <fmt/core.h>

namespace gradcheck {
namespace {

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

} // namespace

Record refusal_of(const Execution& run, const Call& call, const std::string& what) {
    if (run.order >= call.order) {
        return {};
    }
    return {{Evidence::Kind::omission, "",
             fmt::format("{} (the device refused its {} pass: {})", what, pass_name(run.order + 1),
                         run.reason)}};
}

bool Reruns::will_agree() {
    return sitting_.support.strides ? differences(on_strides()).empty()
                                    : sitting_.device.info().deterministic;
}

Record Reruns::run(bool failed) {
    const Call& call = sitting_.call;
    Record found;
    if (sitting_.support.strides && !failed) {
        const Execution& strided = on_strides();
        found = judged(strided, with_strides(call), Rule::strides,
                       "only with non-contiguous tensors: ");
        append(found, refusal_of(strided, call, "a run on non-contiguous tensors"));
        // The same bits on other strides serve as the second run too.
        if (strided.order == call.order && differences(strided).empty() && !has_draws(call)) {
            repeatable_ = true;
        }
    }
    if (repeatable_ || has_draws(call)) {
        return found;
    }
    const Execution second = execute(sitting_.device, call, sitting_.trial.data().frame);
    append(found, refusal_of(second, call, "a second run"));
    const std::vector<std::string> changed = differences(second);
    if (!changed.empty() || second.order == call.order) {
        repeatable_ = changed.empty();
    }
    if (!failed && !has_fault(found)) {
        append(found, judged(second, call, Rule::repeat, "on a second run: "));
    }
    for (const std::string& tensor : changed) {
        if (sitting_.device.info().deterministic) {
            found.push_back(
                {Evidence::Kind::fault, tensor,
                 "a second run gave other bits, though the device claims to be deterministic",
                 Rule::repeat, Evidence::further});
        }
    }
    return found;
}

const Execution& Reruns::on_strides() {
    if (!on_strides_) {
        on_strides_ = execute(sitting_.device, with_strides(sitting_.call),
                              sitting_.trial.data().frame, sitting_.support.output_strides);
        if (on_strides_->order == sitting_.first.order && differences(*on_strides_).empty()) {
            on_strides_->frame = sitting_.first.frame; // One copy will do.
        }
    }
    return *on_strides_;
}

/// The tensors of `run` whose bits differ from the first run's.
std::vector<std::string> Reruns::differences(const Execution& run) const {
    std::vector<std::string> names;
    for (const Slot& slot : judged_slots(up_to_order(sitting_.call, run.order))) {
        if (!same_bits(run.frame[slot], sitting_.first.frame[slot])) {
            names.push_back(slot.name);
        }
    }
    return names;
}

/// Results that have the first run's bits need no second verdict.
Record Reruns::judged(const Execution& run, const Call& call, Rule rule,
                      const std::string& context) const {
    if (run.order < 0 || (differences(run).empty() && run.violations.empty())) {
        return {};
    }
    Record found = sitting_.trial.judge(run, call, sitting_.standard, &sitting_.device);
    append(found, undecided_elements(found));
    return from_further_run(std::move(found), context, rule);
}

} // namespace gradcheck
