#include "checker/run/graph_kernel.hpp"

#include "base/core/frame_lists.hpp"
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

Call all_in(DType dtype, Call call) {
    call.dtype = dtype;
    for (auto* operands : {&call.inputs, &call.outputs}) {
        for (Operand& operand : *operands) {
            operand.dtype = is_floating(operand.dtype) ? dtype : operand.dtype;
        }
    }
    return call;
}

/// Gives each tensor the dtype of its operand.
void convert(Frame& frame, const Call& call) {
    for (const FrameList& list : frame_lists) {
        Tensors& tensors = frame.*list.tensors;
        for (std::size_t i = 0; i < tensors.size(); ++i) {
            tensors[i] = tensors[i] ? tensors[i].to((call.*list.operands)[i].dtype) : Tensor();
        }
    }
}

/// The steps of GraphPasses, on a device.
struct DeviceSteps {
    using Value = Tensor;

    const Call* graph;
    std::vector<std::unique_ptr<Kernel>> kernels; ///< Null for a number.
    std::vector<DType> working;                   ///< Of each kernel.

    Tensors forward(std::size_t node, Tensors inputs) {
        if (const Node& own = graph->nodes[node]; is_number(own)) {
            return {Tensor::filled(own.call.outputs[0].dtype, {}, number_of(own))};
        }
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
        const Call& call = graph->nodes[node].call;
        if (working[node] == call.dtype) {
            kernels[node]->run(pass, frame);
            return frame;
        }
        convert(frame, all_in(working[node], call));
        kernels[node]->run(pass, frame);
        convert(frame, call);
        return frame;
    }
};

class GraphKernel final : public Kernel {
  public:
    GraphKernel(Device& device, Call graph, bool strided_results, const ReportViolation& report)
        : graph_(std::move(graph)) {
        for (const Node& node : graph_.nodes) {
            const Call call = node_call(device, graph_, node);
            steps_.working.push_back(call.dtype);
            if (is_number(node)) {
                steps_.kernels.emplace_back();
                continue;
            }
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
            if (kernel) {
                kernel->close();
            }
        }
    }

  private:
    Call graph_;
    DeviceSteps steps_{&graph_, {}, {}};
    GraphPasses<DeviceSteps> passes_{graph_, steps_};
    int pass_ = 0;
};

} // namespace

Call node_call(Device& device, const Call& graph, const Node& node) {
    Call call = node.call;
    call.order = std::min(call.order, graph.order);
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
    // A device that has no such mix of dtypes gets the whole node in the number's, as frameworks
    // do.
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
        if (const DType wide = call.inputs[i].dtype;
            is_number(graph, node.arguments[i]) && wide != call.dtype) {
            const Support support = device.supports(call);
            const auto is_other = [&](const Operand& it) {
                return is_floating(it.dtype) && it.dtype != call.dtype && it.dtype != wide;
            };
            const bool widens = (support.order < 0 || !support.mixed) &&
                                !call.attrs.contains("to") &&
                                std::ranges::none_of(call.inputs, is_other) &&
                                std::ranges::none_of(call.outputs, is_other);
            return widens ? all_in(wide, std::move(call)) : call;
        }
    }
    return call;
}

std::unique_ptr<Kernel> graph_kernel(Device& device, const Call& graph, bool strided_results,
                                     const ReportViolation& report) {
    return std::make_unique<GraphKernel>(device, graph, strided_results, report);
}

} // namespace gradcheck
