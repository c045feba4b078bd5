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
        output.memory = cotangent_spec(spec.grad_outputs, output.name).memory;
    }
    for (const auto& given : spec.grad_outputs) {
        if (given.first != "y" &&
            std::ranges::find(call.outputs, given.first, &Operand::name) == call.outputs.end()) {
            throw Error(fmt::format(
                "{}: grad_outputs has '{}', but {} returns {}", spec.id, given.first, call.op,
                shapes.size() == 1 ? "only y" : fmt::format("y[0] to y[{}]", shapes.size() - 1)));
        }
    }
    return call;
}

} // namespace gradcheck
