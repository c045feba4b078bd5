// The faults of kernels whose tensors differ in dtype.

#include "base/core/dtype_table.hpp"
#include "checker/mutate/fault_parts.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

namespace gradcheck::mutating {
namespace {

bool is_wider_than_16_bits(DType dtype, const Call& call) {
    return is_floating(dtype) && byte_size(call.dtype) == 2 && byte_size(dtype) > 2;
}

bool has_cast(const Call& call) {
    return is_cast(call) || std::ranges::any_of(call.nodes, is_cast, &Node::call);
}

/// In a graph with fp8 in it, the fp32 inputs that an elementwise node broadcasts.
std::vector<std::string> scales_of(const Call& call) {
    std::vector<std::string> names;
    bool has_fp8 = false;
    for (const Node& node : call.nodes) {
        for (std::size_t i = 0; i < node.arguments.size(); ++i) {
            const Operand& operand = node.call.inputs[i];
            has_fp8 |= is_fp8(operand.dtype);
            if (node.call.definition->info().family == "elementwise" &&
                operand.shape != node.call.outputs[0].shape && operand.dtype == DType::fp32 &&
                node.arguments[i] < call.inputs.size() &&
                std::ranges::count(names, call.inputs[node.arguments[i]].name) == 0) {
                names.push_back(call.inputs[node.arguments[i]].name);
            }
        }
    }
    return has_fp8 ? names : std::vector<std::string>();
}

Fault narrowed_result(const Slot& slot) {
    const std::string tensor = slot.name.substr(0, slot.name.find('['));
    return {.kind = "narrowed_result",
            .text = fmt::format("{}: passes through 16 bits before it is stored", tensor),
            .pass = slot.order,
            .tensor = tensor,
            .aim = exploring::Aim::bulk,
            .when = [](const Situation& it,
                       const Slot& own) { return is_wider_than_16_bits(own.dtype, it.call); },
            .corrupt =
                [](const Situation& it, const Slot&, const Tensor& values) {
                    change_each(values,
                                [&](Index, double x) { return round_to(it.call.dtype, x); });
                }};
}

Fault narrowed_input(const std::string& name) {
    return {.kind = "narrowed_input",
            .text = fmt::format("forward: rounds {} to 16 bits as it reads it", name),
            .aim = exploring::Aim::magnitudes,
            .when = on_call([name](const Call& call) {
                const auto at = call.find_input(name);
                return at && is_wider_than_16_bits(call.inputs[*at].dtype, call);
            }),
            .misread = [name](const Call& call, Frame& frame) {
                Tensor& input = frame.inputs[call.find_input(name).value()];
                input = input.to(call.dtype).to(input.dtype());
            }};
}

Fault wrong_scale(const std::string& meant, const std::string& taken) {
    return {.kind = "wrong_scale",
            .text = fmt::format("forward: reads {} in place of {}", taken, meant),
            .when = on_call([=](const Call& call) {
                return call.has(meant) && call.has(taken) && element_count(call.shape(taken)) > 0;
            }),
            .misread = [=](const Call& call, Frame& frame) {
                const Tensor other = frame.inputs[call.find_input(taken).value()];
                Tensor& scale = frame.inputs[call.find_input(meant).value()];
                scale = scale.clone();
                change_each(scale, [&](Index i, double) { return other.at(i % other.size()); });
            }};
}

Fault truncation(std::string text, When when, bool in_casts = false) {
    return {.kind = "truncation",
            .text = std::move(text),
            .aim = exploring::Aim::bulk,
            .when = std::move(when),
            .inner_dtype = DType::fp32,
            .in_casts = in_casts,
            .corrupt = truncate};
}

} // namespace

std::vector<Fault> mixed_faults(const Call& call) {
    std::vector<Fault> faults;
    for (const Slot& slot : slots(call)) {
        if (slot.order < 2 && is_wider_than_16_bits(slot.dtype, call)) {
            faults.push_back(narrowed_result(slot));
        }
        if (slot.order == 0 && is_fp8(slot.dtype) && !has_cast(call)) {
            faults.push_back(
                truncation("forward: truncates its fp8 result instead of rounding it",
                           [](const Situation&, const Slot& own) { return is_fp8(own.dtype); }));
        }
    }
    for (const Operand& input : call.inputs) {
        if (input.role == Operand::Role::data && is_wider_than_16_bits(input.dtype, call)) {
            faults.push_back(narrowed_input(input.name));
        }
    }
    const std::vector<std::string> scales = scales_of(call);
    for (std::size_t i = 0; i < scales.size() && scales.size() > 1; ++i) {
        faults.push_back(wrong_scale(scales[i], scales[(i + 1) % scales.size()]));
    }
    if (has_cast(call)) {
        faults.push_back(
            truncation("forward: a cast truncates instead of rounding", on_call(has_cast), true));
    }
    for (Fault& fault : faults) {
        fault.dtypes = {call.dtype};
    }
    return faults;
}

} // namespace gradcheck::mutating
