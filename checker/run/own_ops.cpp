#include "checker/run/own_ops.hpp"

#include "checker/data/inputs.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {

Call with_outputs_from(Device& device, const Case& spec, Call call) {
    const auto& ops = device.info().ops;
    if (std::find(ops.begin(), ops.end(), call.op) == ops.end()) {
        throw Unsupported(device.info().name + " does not declare '" + call.op + "'");
    }
    const std::vector<Shape> shapes = device.output_shapes(call);
    for (const Shape& shape : shapes) {
        Operand& output = add_output(
            call, shape, shapes.size() == 1 ? "y" : fmt::format("y[{}]", call.outputs.size()));
        output.differentiated = call.order > 0;
        for (const std::string& key : {output.port, output.name}) {
            const auto given = spec.output_dtypes.find(key);
            output.dtype = given == spec.output_dtypes.end() ? output.dtype : given->second;
        }
        if (!is_floating(output.dtype)) {
            throw Error(fmt::format("{}: '{}' is floating-point, so it cannot be {}", spec.id,
                                    output.name, name(output.dtype)));
        }
        output.memory = cotangent_spec(spec.grad_outputs, output.name).memory;
        if (output.memory.kind == Memory::Kind::permuted &&
            output.memory.axes.size() != shape.size()) {
            throw Unsupported(fmt::format("grad_outputs.{}: the axes {} do not fit its shape, {}",
                                          output.name, to_string(output.memory.axes),
                                          to_string(shape)));
        }
    }
    const auto require_output = [&](const char* key, const std::string& name) {
        if (name != "y" && std::ranges::count(call.outputs, name, &Operand::name) == 0) {
            throw Error(fmt::format(
                "{}: {} has '{}', but {} returns {}", spec.id, key, name, call.op,
                shapes.size() == 1 ? "only y" : fmt::format("y[0] to y[{}]", shapes.size() - 1)));
        }
    };
    for (const auto& given : spec.grad_outputs) {
        require_output("grad_outputs", given.first);
    }
    for (const auto& given : spec.output_dtypes) {
        require_output("output_dtypes", given.first);
    }
    if (auto* extra = dynamic_cast<ExtraOutputs*>(&device)) {
        std::ranges::move(extra->extra_outputs(), std::back_inserter(call.outputs));
    }
    return call;
}

} // namespace gradcheck
