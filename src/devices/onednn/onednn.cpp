#include "devices/onednn/session.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

namespace gradcheck::onednn {
namespace {

const Operations& operations() {
    static const Operations all = [] {
        Operations joined = elementwise_operations();
        joined.merge(normalization_operations());
        joined.merge(product_operations());
        joined.merge(resizing_operations());
        return joined;
    }();
    return all;
}

bool any_is_empty(std::span<const gc_operand* const> operands) {
    return std::any_of(operands.begin(), operands.end(),
                       [](const gc_operand* operand) { return gc_size(&operand->value) == 0; });
}

void require_signature(const gc_call& call, const Operation& operation) {
    if (!operation.mixed) {
        throw Refusal(std::string("oneDNN runs ") + call.op + " in one dtype only");
    }
    std::vector<const gc_operand*> operands(call.inputs, call.inputs + call.input_count);
    operands.insert(operands.end(), call.outputs, call.outputs + call.output_count);
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const std::int32_t dtype = gc_dtype(&operands[i]->value);
        if (call.dtype == GC_FP64 || dtype == GC_FP64) {
            throw Refusal("oneDNN has no fp64 on a CPU");
        }
        const bool written = i >= call.input_count || operands[i]->differentiated != 0;
        if (dtype >= GC_E4M3 && written && call.fp8_overflow != GC_OVERFLOW_EITHER) {
            throw Refusal("oneDNN cannot be told what an overflow of fp8 becomes");
        }
    }
}

void supports(const gc_call* call, gc_support* answer) {
    answer->reason = attempt([=] {
        if (any_is_empty({call->inputs, call->input_count}) ||
            any_is_empty({call->outputs, call->output_count})) {
            throw Refusal("oneDNN may do nothing at all when a tensor is empty");
        }
        const Operation& operation = operations().find(call->op)->second;
        const bool mixed = gc_is_mixed(call) != 0;
        if (mixed) {
            require_signature(*call, operation);
        }
        constexpr std::array passes{"forward", "backward", "double backward"};
        Session rehearsal(*call, true);
        for (int pass = 0; pass <= call->order; ++pass) {
            const std::string missing =
                std::string("oneDNN has no ") + passes.at(pass) + " " + call->op;
            if (pass > operation.order) {
                throw Refusal(missing);
            }
            try {
                operation.run(rehearsal, pass);
            } catch (const dnnl::error& error) {
                if (error.status != dnnl_unimplemented) {
                    throw;
                }
                throw Refusal(missing + (mixed ? " for these dtypes" : " for this dtype") +
                              " and shape on this CPU");
            }
            answer->order = pass;
        }
    });
}

const char* run(gc_call* call, std::int32_t pass) {
    return attempt([=] {
        if (pass == GC_FORWARD) {
            call->saved = new Session(*call, false);
        }
        operations().find(call->op)->second.run(*static_cast<Session*>(call->saved), pass);
    });
}

void release(gc_call* call) { delete static_cast<Session*>(call->saved); }

// The softmax backward reads y as it was stored. Everything else stays in fp32 until its result.
constexpr const char* policy = R"([
    {"ops": ["softmax", "log_softmax"], "orders": [1], "tier": "saved"},
    {"tier": "strict"}])";

} // namespace
} // namespace gradcheck::onednn

const gc_plugin* gradcheck_plugin() {
    using namespace gradcheck::onednn;
    static const std::vector<const char*> ops = [] {
        std::vector<const char*> names;
        for (const auto& [name, operation] : operations()) {
            names.push_back(name.c_str());
        }
        names.push_back(nullptr);
        return names;
    }();
    const dnnl::version_t& version = *dnnl::version();
    static const std::string description =
        "oneDNN " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
        std::to_string(version.patch) + ", " + dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
    static const gc_plugin plugin{
        GC_PLUGIN_HEADER,
        .name = "onednn",
        .ops = ops.data(),
        .supports = supports,
        .run = run,
        .release = release,
        .description = description.c_str(),
        .policy = policy,
        .device = {kDLCPU, 0},
        .mixed = 1,
    };
    return &plugin;
}
