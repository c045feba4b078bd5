// Each mode is a call of its own, examined as any other. Its tensors then join the case's.

#include "checker/examine/modes.hpp"

#include "checker/examine/examination.hpp"
#include "checker/examine/reruns.hpp"
#include "checker/run/own_ops.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

using Kind = Evidence::Kind;

constexpr std::string_view upstream_prefix = "upstream.";

/// The slot as a result names it, with the order of the derivative that it is.
Slot reported(Slot slot, const Call& call) {
    const bool of_input = slot.kind == Slot::Kind::grad || slot.kind == Slot::Kind::grad2;
    const std::string& operand = (of_input ? call.inputs : call.outputs)[slot.operand].name;
    switch (call.mode) {
    case Mode::rev: break;
    case Mode::fwd:
        slot.name = "fwd." + operand;
        slot.order = 1;
        break;
    case Mode::fwd_over_rev: slot.name = "fwd.grad." + operand; break;
    case Mode::vmap: slot.name = "vmap." + slot.name; break;
    case Mode::gradient:
        slot.name = !of_input ? "hvp" + operand.substr(operand.find('.'))
                    : operand.starts_with(upstream_prefix)
                        ? "jvp2." + operand.substr(upstream_prefix.size())
                        : "grad3." + operand;
        slot.order = 3;
        break;
    }
    return slot;
}

/// The batches that are tried: the one of all floating inputs first.
std::vector<Batching> batchings_of(const Call& call) {
    std::vector<std::size_t> floating;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        if (is_floating(call.inputs[i].dtype) && call.inputs[i].role == Operand::Role::data) {
            floating.push_back(i);
        }
    }
    std::vector<Batching> all{{.inputs = floating}, {.inputs = floating, .last = true}};
    for (std::size_t i = 0; floating.size() > 1 && i < floating.size(); ++i) {
        all.push_back({.inputs = {floating[i]}});
    }
    if (call.order > 0) {
        all.emplace_back();
    }
    return all;
}

std::string in_words(const Batching& batching, const Call& call, bool is_of_all) {
    return batching.last ? "a batch along the last axis"
           : is_of_all   ? "a batch of every input"
           : batching.inputs.empty()
               ? "a batch of upstream gradients alone"
               : fmt::format("a batch of {} alone", call.inputs[batching.inputs[0]].name);
}

/// The op from the inputs and upstream gradients of `reverse` to its gradients.
std::pair<Case, Call> gradient_op(const Case& spec, const Call& reverse) {
    Case derived = spec;
    derived.grad_outputs.clear();
    Call call = reverse;
    call.mode = Mode::gradient;
    call.outputs.clear();
    for (const Operand& input : reverse.inputs) {
        if (input.differentiated) {
            const std::string name = "grad." + input.name;
            call.outputs.push_back({.name = name,
                                    .port = name,
                                    .dtype = input.dtype,
                                    .shape = input.shape,
                                    .differentiated = true});
        }
    }
    for (const Operand& output : reverse.outputs) {
        if (output.differentiated) {
            const std::string name = std::string(upstream_prefix) + output.name;
            TensorSpec tensor = cotangent_spec(spec.grad_outputs, output.name);
            tensor.shape = output.shape;
            tensor.memory = {};
            derived.inputs.push_back({name, {tensor}});
            call.inputs.push_back({.name = name,
                                   .port = name,
                                   .dtype = output.dtype,
                                   .shape = output.shape,
                                   .differentiated = true});
        }
    }
    return {derived, call};
}

class OtherModes {
  public:
    OtherModes(Device& device, const Case& spec, const Call& reverse,
               const std::function<MakeOracle(const Call&)>& oracle_for,
               const CheckOptions& options, Dossier& dossier)
        : device_(device), spec_(spec), reverse_(reverse), oracle_for_(oracle_for),
          options_(options), dossier_(dossier) {}

    /// A tangent is a result of the double backward, whichever order was asked for.
    void forward() {
        Case spec = spec_;
        spec.order = 2;
        Call call = resolve(spec, reverse_.dtype);
        call = call.definition ? call : with_outputs_from(device_, spec, call);
        Trials trials(spec, call, oracle_for_(call), options_.seed);
        trials.devices_to_come = reverse_.order - 1;
        call.mode = Mode::fwd;
        adopt(examined(trials, call), call);
        if (reverse_.order == 2) {
            call.mode = Mode::fwd_over_rev;
            adopt(examined(trials, call), call);
        }
    }

    /// The first batch that the device takes gives the verdict. The others can only add a failure.
    void batched() {
        Call call = reverse_;
        call.mode = Mode::vmap;
        const std::vector<Batching> batchings = batchings_of(call);
        call.batching = batchings[0];
        Trials trials(spec_, call, oracle_for_(call), options_.seed);
        trials.devices_to_come = 1;
        std::optional<Dossier> verdict;
        Record further;
        for (const Batching& batching : batchings) {
            call.batching = batching;
            const std::string words = in_words(batching, call, &batching == batchings.data());
            const Execution run = execute(device_, call, trials[0].data().frame);
            append(further, refusal_of(run, call, words));
            if (!verdict && run.order == call.order && !batching.inputs.empty()) {
                verdict = examined(trials, call);
            } else if (run.order >= 0 && !has_fault(further) &&
                       !(verdict && has_fault(verdict->evidence))) {
                const Standard standard = standard_of(device_, trials, call, options_);
                append(further, from_further_run(trials[0].judge(run, call, standard, &device_),
                                                 "only with " + words + ": "));
            }
        }
        call.batching = batchings[0];
        if (!verdict) {
            // Its tensors say why, once.
            std::erase_if(further, [](const Evidence& it) { return it.kind == Kind::omission; });
            verdict = examined(trials, call);
        }
        append(verdict->evidence, std::move(further));
        adopt(std::move(*verdict), call);
    }

    void third_order() {
        const auto [spec, call] = gradient_op(spec_, reverse_);
        Trials trials(spec, call, oracle_for_(call), options_.seed);
        adopt(examined(trials, call), call);
    }

  private:
    [[nodiscard]] Dossier examined(Trials& trials, const Call& call) const {
        Dossier found;
        try {
            examine(device_, trials, call, options_, found);
        } catch (const Unsupported& refusal) {
            found = {};
            for (const Slot& slot : judged_slots(call)) {
                found.tensors.push_back({slot});
                found.evidence.push_back({Kind::unsupported, slot.name, refusal.what()});
            }
        }
        return found;
    }

    void adopt(Dossier found, const Call& call) {
        // What forward mode gives beside its tangents is the case's own output once more.
        const auto is_value = [&](const Slot& slot) {
            return call.mode == Mode::fwd && slot.kind == Slot::Kind::output;
        };
        std::map<std::string, std::string> names{{"", ""}};
        for (Dossier::Item& item : found.tensors) {
            if (is_value(item.slot)) {
                Record own;
                std::ranges::copy_if(
                    found.evidence, std::back_inserter(own),
                    [&](const Evidence& it) { return it.tensor == item.slot.name; });
                if (!has_fault(dossier_.evidence, item.slot.name)) {
                    append(dossier_.evidence, from_further_run(own, "only in forward mode: "));
                }
                continue;
            }
            const std::string own_name = item.slot.name;
            item.slot = reported(item.slot, call);
            names[own_name] = item.slot.name;
            dossier_.tensors.push_back(std::move(item));
        }
        for (Evidence& it : found.evidence) {
            if (const auto name = names.find(it.tensor); name != names.end()) {
                it.tensor = name->second;
                dossier_.evidence.push_back(std::move(it));
            }
        }
        if (found.repeatable == false) {
            dossier_.repeatable = false;
        }
    }

    Device& device_;
    const Case& spec_;
    const Call& reverse_;
    const std::function<MakeOracle(const Call&)>& oracle_for_;
    const CheckOptions& options_;
    Dossier& dossier_;
};

} // namespace

void examine_other_modes(Device& device, const Case& spec, const Call& reverse,
                         const std::function<MakeOracle(const Call&)>& oracle_for,
                         const CheckOptions& options, Dossier& dossier) {
    OtherModes modes(device, spec, reverse, oracle_for, options, dossier);
    const auto asks_for = [&](Mode mode) { return std::ranges::count(spec.modes, mode) > 0; };
    const bool is_third = reverse.order == 2 && order_for(spec, options) == 3;
    if (is_third && asks_for(Mode::rev)) {
        modes.third_order();
    }
    if (asks_for(Mode::fwd) && reverse.order > 0) {
        modes.forward();
    }
    if (asks_for(Mode::vmap)) {
        modes.batched();
    }
    for (const Mode mode : {Mode::fwd, Mode::vmap}) {
        if (is_third && asks_for(mode)) {
            dossier.evidence.push_back(
                {Kind::omission, "", fmt::format("the third order in mode {}", name(mode))});
        }
    }
}

} // namespace gradcheck
