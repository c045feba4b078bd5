#include "checker/run/graph_kernel.hpp"

#include "base/core/graph_passes.hpp"
#include "base/core/simd.hpp"

#include <algorithm>
#include <limits>

namespace gradcheck {
namespace {

/// A tensor for each differentiated operand and for no other, with zeros for an absent one.
Tensors for_differentiated(const std::vector<Operand>& operands, Tensors tensors) {
    tensors.resize(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (!operands[i].differentiated) {
            tensors[i] = {};
        } else if (!tensors[i]) {
            tensors[i] = Tensor::filled(operands[i].dtype, operands[i].shape, 0);
        }
    }
    return tensors;
}

/// The steps of GraphPasses, on a device.
struct DeviceSteps {
    using Value = Tensor;

    const Call* graph;
    std::vector<std::unique_ptr<Kernel>> kernels;

    Tensors forward(std::size_t node, Tensors inputs) {
        return run(node, 0, {.inputs = std::move(inputs)}).outputs;
    }

    Tensors backward(std::size_t node, Tensors inputs, Tensors outputs, Tensors gy) {
        return run(node, 1, {std::move(inputs), std::move(outputs), std::move(gy)}).grads;
    }

    std::pair<Tensors, Tensors> double_backward(std::size_t node, Tensors inputs, Tensors outputs,
                                                Tensors gy, Tensors v) {
        Frame frame{std::move(inputs), std::move(outputs), std::move(gy)};
        frame.directions = for_differentiated(graph->nodes[node].call.inputs, std::move(v));
        frame = run(node, 2, std::move(frame));
        return {frame.grads2, frame.jvps};
    }

    [[nodiscard]] Tensor add(const Tensor& a, const Tensor& b, DType dtype) const {
        const double limit = is_fp8(dtype) && graph->fp8_overflow == Overflow::saturate
                                 ? format_of(dtype).largest
                                 : std::numeric_limits<double>::infinity();
        Tensor sum(dtype, a.shape());
        parallel_ranges(sum.size(), parallel_grain, [&](Index begin, Index end) {
            std::vector<double> left(end - begin);
            std::vector<double> right(end - begin);
            a.read(begin, left);
            b.read(begin, right);
            std::transform(
                left.begin(), left.end(), right.begin(), left.begin(),
                [limit](double x, double y) { return std::clamp(x + y, -limit, limit); });
            sum.write(begin, left);
        });
        return sum;
    }

    Frame run(std::size_t node, int pass, Frame frame) {
        if (pass > 0) {
            frame.grad_outputs =
                for_differentiated(graph->nodes[node].call.outputs, std::move(frame.grad_outputs));
        }
        kernels[node]->run(pass, frame);
        return frame;
    }
};

class GraphKernel final : public Kernel {
  public:
    GraphKernel(Device& device, Call graph, bool strided_results, const ReportViolation& report)
        : graph_(std::move(graph)) {
        for (const Node& node : graph_.nodes) {
            const Call call = node_call(graph_, node);
            // A node's tensors are not the graph's, so what goes wrong concerns the whole pass.
            const auto report_node = [this, report, &node](Violation violation) {
                report(
                    {pass_, "", std::move(violation.kind),
                     "in node '" + node.name + "' (" + node.call.op + "), " + violation.message});
            };
            steps_.kernels.push_back(
                guarded_kernel(device, call, device.supports(call), strided_results, report_node));
        }
    }

    void run(int pass, Frame& frame) override {
        pass_ = pass;
        if (pass == 0) {
            frame.outputs = passes_.forward(frame.inputs);
        } else if (pass == 1) {
            frame.grads = for_differentiated(graph_.inputs, passes_.backward(frame.grad_outputs));
        } else {
            auto [grads2, jvps] = passes_.double_backward(frame.grad_outputs, frame.directions);
            frame.grads2 = for_differentiated(graph_.inputs, std::move(grads2));
            frame.jvps = for_differentiated(graph_.outputs, std::move(jvps));
        }
    }

    void close() override {
        for (const auto& kernel : steps_.kernels) {
            kernel->close();
        }
    }

  private:
    Call graph_;
    DeviceSteps steps_{&graph_, {}};
    GraphPasses<DeviceSteps> passes_{graph_, steps_};
    int pass_ = 0;
};

} // namespace

Call node_call(const Call& graph, const Node& node) {
    Call call = node.call;
    call.order = std::min(call.order, graph.order);
    call.operand_bits = std::max(call.operand_bits, graph.operand_bits);
    call.fp8_overflow = graph.fp8_overflow;
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
        if (node.arguments[i] < graph.inputs.size()) {
            call.inputs[i].memory = graph.inputs[node.arguments[i]].memory;
        }
    }
    for (std::size_t i = 0; i < graph.output_values.size(); ++i) {
        const std::size_t value = graph.output_values[i];
        if (value >= node.first_value && value < node.first_value + call.outputs.size()) {
            call.outputs[value - node.first_value].memory = graph.outputs[i].memory;
        }
    }
    return call;
}

std::unique_ptr<Kernel> graph_kernel(Device& device, const Call& graph, bool strided_results,
                                     const ReportViolation& report) {
    return std::make_unique<GraphKernel>(device, graph, strided_results, report);
}

} // namespace gradcheck
