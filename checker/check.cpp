#include "checker/diagnosis/diagnosis.hpp"
#include "checker/examination.hpp"
#include "checker/oracle/precise/confirm.hpp"
#include "checker/run/own_ops.hpp"
#include "checker/verdict/summary.hpp"

#include <gradcheck/check.hpp>
#include <gradcheck/rules.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

Call call_for(const Case& spec, DType dtype, const CheckOptions& options) {
    return up_to_order(resolve(spec, dtype), options.order);
}

void apply_known_failures(const Case& spec, Result& result) {
    for (const KnownFailure& known : spec.known_failures) {
        if (known.device.value_or(result.device) != result.device ||
            (known.dtype && known.dtype != result.dtype)) {
            continue;
        }
        if (result.status == Status::fail || result.status == Status::crash) {
            result.status = Status::xfail;
            result.message = fmt::format("known failure ({}): {}", known.reason, result.message);
        } else if (result.status == Status::pass) {
            result.status = Status::xpass;
            result.message =
                fmt::format("passes, but is listed as a known failure ({})", known.reason);
        }
        return;
    }
}

/// `judge` fills in the tensors.
template <class Fill>
Result verdict(const Case& spec, const Call& call, const std::string& device, const Fill& judge) {
    Result result{spec.id, call.op, device, call.dtype};
    const auto end_as = [&result](Status status, std::string message) {
        result.status = status;
        result.message = std::move(message);
        result.tensors.clear();
    };
    try {
        judge(result);
        summarise(result);
    } catch (const Unsupported& refusal) {
        end_as(Status::unsupported, refusal.what());
    } catch (const Crash& crash) {
        end_as(Status::crash, crash.what());
        result.output = crash.output();
    } catch (const OracleFault& fault) {
        end_as(Status::inconclusive,
               std::string("an error in gradcheck itself, not in the kernel: ") + fault.what());
        result.checker_error = true;
    }
    apply_known_failures(spec, result);
    return result;
}

Tensors& list_of(Frame& frame, const Slot& slot) {
    return *std::array{&frame.outputs, &frame.grads, &frame.grads2, &frame.jvps}.at(
        static_cast<std::size_t>(slot.kind));
}

Frame with_room_for_results(Frame frame, const Call& call) {
    frame.outputs = frame.jvps = Tensors(call.outputs.size());
    frame.grads = frame.grads2 = Tensors(call.inputs.size());
    return frame;
}

std::vector<Result> check_on(const Case& spec, DType dtype, std::span<Device* const> devices,
                             const CheckOptions& options, bool confirms) {
    const Call call = call_for(spec, dtype, options);
    Trials shared(spec, call, options.seed, confirms);
    std::vector<Result> results;
    for (Device* device : devices) {
        shared.devices_to_come = std::ssize(devices) - std::ssize(results) - 1;
        results.push_back(verdict(spec, call, device->info().name, [&](Result& result) {
            if (call.definition) {
                examine(*device, shared, options, result);
            } else {
                Trials own(spec, with_outputs_from(*device, spec, call), options.seed);
                examine(*device, own, options, result);
            }
        }));
    }
    return results;
}

} // namespace

std::vector<Result> check(const Case& spec, DType dtype, std::span<Device* const> devices,
                          const CheckOptions& options) {
    return check_on(spec, dtype, devices, options, true);
}

std::vector<Result> check_unconfirmed(const Case& spec, DType dtype,
                                      std::span<Device* const> devices,
                                      const CheckOptions& options) {
    return check_on(spec, dtype, devices, options, false);
}

Result check(const Case& spec, DType dtype, Device& device, const CheckOptions& options) {
    return check(spec, dtype, std::array{&device}, options)[0];
}

Result check_with(const Case& spec, DType dtype, Device& device, const CheckOptions& options,
                  const Judge& judge) {
    const Call call = call_for(spec, dtype, options);
    return verdict(spec, call, device.info().name, [&](Result& result) {
        Trials own(spec, with_outputs_from(device, spec, call), options.seed);
        examine(device, own, options, result, judge);
    });
}

Result check_recorded(const Case& spec, const CheckOptions& options) {
    const Call call = call_for(spec, spec.dtypes.at(0), options);
    return verdict(spec, call, "recorded", [&](Result& result) {
        if (!call.definition) {
            throw Unsupported("'" + call.op + "' has no definition to judge recorded values by");
        }
        Trial trial(spec, call, options.seed, 0);
        Frame got = with_room_for_results(trial.data().frame, call);
        int order = 0;
        for (const Slot& slot : slots(call)) {
            if (const auto found = spec.recorded.find(slot.name); found != spec.recorded.end()) {
                list_of(got, slot)[slot.operand] =
                    make_tensor(found->second,
                                {.name = slot.name, .dtype = call.dtype, .shape = slot.shape}, 0);
                order = slot.order;
            }
        }
        const Standard standard = standard_for(spec, call, options.policy, {}, false);
        result.tensors = trial.judge(got, order, standard);
        if (options.diagnose) {
            diagnose({spec, call, standard, trial.data(), got, trial.oracle_for(got)},
                     result.tensors);
        }
        for (TensorResult& tensor : result.tensors) {
            tensor.oracle = name(Oracle::precise);
        }
    });
}

Result check_refusal(const Case& spec) {
    Result result{spec.id, spec.op.empty() ? std::string(unnamed_graph) : spec.op, "reference",
                  std::nullopt, Status::fail};
    const std::string_view expected = name(spec.expect_error.value());
    try {
        resolve(spec, spec.dtypes.empty() ? DType::fp64 : spec.dtypes[0]);
        result.message =
            fmt::format("expected a {} error, but the op's rules accept the case", expected);
    } catch (const RuleError& error) {
        const bool right = error.refusal() == spec.expect_error;
        result.status = right ? Status::pass : Status::fail;
        result.message = right ? fmt::format("refused with a {} error: {}", expected, error.what())
                               : fmt::format("expected a {} error, but got a {} error: {}",
                                             expected, name(error.refusal()), error.what());
    }
    apply_known_failures(spec, result);
    return result;
}

Reference reference(const Case& spec, DType dtype, const CheckOptions& options) {
    const Call call = call_for(spec, dtype, options);
    if (!call.definition) {
        throw Error("'" + call.op + "' has no definition, so there are no oracle values for it");
    }
    const Data data = draw_data(spec, call, options.seed);
    PreciseOracle oracle(call, data, sample_draws(call, options.seed));
    const Standard standard = standard_for(spec, call, tier_policy(Tier::strict), {}, true);
    Frame frame = with_room_for_results(data.frame, call);
    try {
        const Confirmation confirmation =
            confirm_oracle(spec, oracle, standard.precisions, standard.fused);
        for (int order = 0; order <= call.order; ++order) {
            for (const Truth& truth :
                 oracle.truths(order, standard.precisions[order], standard.fused)) {
                confirm_samples(confirmation, oracle, truth);
                store(truth.storage, list_of(frame, truth.slot)[truth.slot.operand] =
                                         Tensor(DType::fp64, truth.slot.shape));
            }
            oracle.forget(order);
        }
    } catch (const OracleFault& fault) {
        throw Error(std::string("an error in gradcheck itself: ") + fault.what());
    }
    return {call, std::move(frame)};
}

} // namespace gradcheck
