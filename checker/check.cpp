#include "checker/checking.hpp"
#include "checker/examine/examination.hpp"
#include "checker/examine/modes.hpp"
#include "checker/oracle/differences/differences.hpp"
#include "checker/oracle/precise/precise.hpp"
#include "checker/oracle/shadow/shadow.hpp"
#include "checker/run/own_ops.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

using Kind = Evidence::Kind;

Call call_for(const Case& spec, DType dtype, const CheckOptions& options) {
    return up_to_order(resolve(spec, dtype), options.order);
}

/// `device`, if there is one, may have a reference for an op of its own.
MakeOracle oracle_for(const Method& method, const Call& call, Oracle wanted,
                      Device* device = nullptr) {
    if (References* references =
            device != nullptr && wanted != Oracle::fd ? references_for(*device, call) : nullptr) {
        return [references](const Call&) { return shadow_oracle(*references); };
    }
    if (!call.definition || wanted == Oracle::fd) {
        return [](const Call&) { return differences_oracle(); };
    }
    return [confirms = method.confirms](const Call& it) { return precise_oracle(it, confirms); };
}

/// What `gather` finds, or what ended it.
Dossier dossier_on(const Case& spec, const Call& call, const std::string& device,
                   const std::function<void(Dossier&)>& gather) {
    Dossier dossier{spec.id, call.op, device, call.dtype, spec.known_failures};
    try {
        gather(dossier);
    } catch (const Unsupported& refusal) {
        dossier.evidence.push_back({Kind::unsupported, "", refusal.what()});
    } catch (const Crash& crash) {
        dossier.evidence.push_back(
            {.kind = Kind::crash, .message = crash.what(), .output = crash.output()});
    } catch (const OracleFault& fault) {
        dossier.evidence.push_back({Kind::checker_error, "", fault.what()});
    }
    return dossier;
}

Dossier examined(const Method& method, Trials& shared, Device& device,
                 const CheckOptions& options) {
    const Case& spec = shared.spec();
    const Call& call = shared.call();
    return dossier_on(spec, call, device.info().name, [&](Dossier& dossier) {
        const auto oracle = [&](const Call& it) {
            return oracle_for(method, it, options.oracle, it.definition ? nullptr : &device);
        };
        std::optional<Trials> own;
        if (!call.definition) {
            const Call whole = with_outputs_from(device, spec, call);
            own.emplace(spec, whole, oracle(whole), options.seed);
        }
        Trials& trials = own ? *own : shared;
        // Finite differences hold every other mode to the backward, so that is always checked.
        const bool is_reverse =
            std::ranges::count(spec.modes, Mode::rev) > 0 || !trials[0].oracle().knows_truth();
        examine(device, trials, up_to_order(trials.call(), is_reverse ? 2 : 0), options, dossier);
        examine_other_modes(device, spec, trials.call(), oracle, options, dossier);
    });
}

Record on_further_case(const Method& method, const Dossier& asked, Device& device,
                       const CheckOptions& options) {
    const Call call = call_for(*method.further, asked.dtype.value(), options);
    Trials trials(*method.further, call, oracle_for(method, call, options.oracle), options.seed);
    const Record all = examined(method, trials, device, options).evidence;
    Record found = from_further_run(all, "on drawn data: ");
    if (std::ranges::any_of(found, [](const Evidence& it) { return it.kind != Kind::omission; }) &&
        method.on_further_failure) {
        method.on_further_failure();
    }
    // A pass that ran on the case's own data, and was refused here.
    for (const Evidence& it : all) {
        const auto alike = [&](const Evidence& own) {
            return own.kind == it.kind && own.tensor == it.tensor;
        };
        if (it.kind == Kind::unsupported && std::ranges::none_of(asked.evidence, alike)) {
            found.push_back(
                {Kind::omission, "", fmt::format("a run on drawn data ({})", it.message)});
        }
    }
    return found;
}

} // namespace

std::vector<Result> check_by(const Method& method, const Case& spec, DType dtype,
                             std::span<Device* const> devices, const CheckOptions& options) {
    const Call call = call_for(spec, dtype, options);
    Trials shared(spec, call, oracle_for(method, call, options.oracle), options.seed);
    std::vector<Result> results;
    for (Device* device : devices) {
        shared.devices_to_come = std::ssize(devices) - std::ssize(results) - 1;
        Dossier dossier = examined(method, shared, *device, options);
        const Result so_far = method.further != nullptr ? conclude(dossier) : Result();
        if (method.further != nullptr && !fails_run(so_far, false) && !so_far.checker_error) {
            append(dossier.evidence, on_further_case(method, dossier, *device, options));
        }
        if (method.more_evidence) {
            append(dossier.evidence, method.more_evidence(dossier));
        }
        results.push_back(conclude(dossier));
    }
    return results;
}

std::vector<Result> check(const Case& spec, DType dtype, std::span<Device* const> devices,
                          const CheckOptions& options) {
    return check_by({}, spec, dtype, devices, options);
}

Result check(const Case& spec, DType dtype, Device& device, const CheckOptions& options) {
    return check(spec, dtype, std::array{&device}, options)[0];
}

Result check_recorded(const Case& spec, const CheckOptions& options) {
    const Call call = call_for(spec, spec.dtypes.at(0), options);
    return conclude(dossier_on(spec, call, "recorded", [&](Dossier& dossier) {
        if (!call.definition) {
            throw Unsupported("'" + call.op + "' has no definition to judge recorded values by");
        }
        Trials trials(spec, call, oracle_for({}, call, Oracle::precise), options.seed);
        examine_recorded(trials, options, dossier);
    }));
}

Result check_refusal(const Case& spec) {
    const std::string_view expected = name(spec.expect_error.value());
    Evidence found{
        Kind::fault, "",
        fmt::format("expected a {} error, but the op's rules accept the case", expected)};
    try {
        resolve(spec, spec.dtypes.empty() ? DType::fp64 : spec.dtypes[0]);
    } catch (const RuleError& error) {
        found = error.refusal() == spec.expect_error
                    ? Evidence{Kind::agreement, "",
                               fmt::format("refused with a {} error: {}", expected, error.what())}
                    : Evidence{Kind::fault, "",
                               fmt::format("expected a {} error, but got a {} error: {}", expected,
                                           name(error.refusal()), error.what())};
    }
    return conclude({.case_id = spec.id,
                     .op = spec.op.empty() ? std::string(unnamed_graph) : spec.op,
                     .device = "reference",
                     .known_failures = spec.known_failures,
                     .evidence = {found}});
}

Reference reference(const Case& spec, DType dtype, const CheckOptions& options) {
    const Call call = call_for(spec, dtype, options);
    if (!call.definition) {
        throw Error("'" + call.op + "' has no definition, so there are no oracle values for it");
    }
    try {
        return {call, precise_results(spec, call, draw_data(spec, call, options.seed),
                                      sample_draws(call, options.seed))};
    } catch (const OracleFault& fault) {
        throw Error(std::string("an error in gradcheck itself: ") + fault.what());
    }
}

} // namespace gradcheck
