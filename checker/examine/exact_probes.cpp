#include "checker/examine/exact_probes.hpp"

#include "base/array/passes.hpp"
#include "base/core/layout.hpp"
#include "base/core/random.hpp"
#include "base/core/simd.hpp"
#include "checker/run/execute.hpp"
#include "checker/run/guarded.hpp"
#include "checker/verdict/rules.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace gradcheck {
namespace {

bool applies(const TensorResult& result) {
    const Precision& precision = result.precision;
    return (result.status == Status::pass || result.status == Status::inconclusive) &&
           result.longest_sum > 1 && !is_fp8(result.dtype.value()) && precision.exact_probes &&
           precision.tier <= Tier::saved && !precision.tolerance &&
           format_of(precision.accumulator).bits >= format_of(DType::fp32).bits;
}

Tensor random_signs(const Operand& operand, std::uint64_t stream) {
    constexpr Index word = 64;
    constexpr Index chunk = 64 * word;
    const Tensor signs(operand.dtype, operand.shape);
    parallel_ranges(signs.size(), chunk, [&](Index begin, Index end) {
        std::array<double, chunk> values;
        for (Index first = begin; first < end; first += word) {
            const std::uint64_t bits = random_bits(stream, first / word);
            each(word, [bits, to = &values[first - begin]](Index i) {
                to[i] = ((bits >> i) & 1U) != 0 ? 1 : -1;
            });
        }
        signs.write(begin, std::span(values).first(end - begin));
    });
    return signs;
}

/// The call's only node, if that is multilinear in the call's inputs: none feeds it twice.
std::optional<Node> multilinear_node(const Call& call) {
    const std::vector<Node> nodes = nodes_of(call);
    const std::set distinct(nodes[0].arguments.begin(), nodes[0].arguments.end());
    return nodes.size() == 1 && nodes[0].call.definition->info().multilinear &&
                   distinct.size() == nodes[0].arguments.size()
               ? std::optional(nodes[0])
               : std::nullopt;
}

/// For each of the call's inputs, the port that it feeds; null if none.
std::vector<const Port*> ports_fed(const Call& call, const Node& node) {
    const std::vector<Port>& ports = node.call.definition->info().inputs;
    std::vector<const Port*> fed(call.inputs.size());
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
        const auto port = std::ranges::find(ports, node.call.inputs[i].port, &Port::name);
        fed[node.arguments[i]] = port == ports.end() ? nullptr : &*port;
    }
    return fed;
}

class SignRun {
  public:
    SignRun(const Call& call, const Node& node, const Frame& data, std::uint64_t stream,
            std::span<const TensorResult> results)
        : call_(without_strides(call)), op_(*node.call.definition), ports_(ports_fed(call, node)),
          stream_(stream), results_(results) {
        for (const Operand& input : call_.inputs) {
            const Port* port = ports_[frame_.inputs.size()];
            frame_.inputs.push_back(!is_floating(input.dtype)
                                        ? data.inputs[frame_.inputs.size()]
                                        : tensor_for(input, port != nullptr && !port->addend));
        }
        for (const Operand& output : call_.outputs) {
            frame_.grad_outputs.push_back(
                output.differentiated && call_.order > 0 ? tensor_for(output, true) : Tensor());
        }
    }

    /// What was found before a refusal stands.
    Record run(Device& device) && {
        try {
            kernel_ = checked_kernel(device, call_, violations_);
            run_passes();
        } catch (const Unsupported& refusal) {
            found_.push_back(
                {Evidence::Kind::omission, "",
                 fmt::format("the exact probes (the device refused data of +1 and -1: {})",
                             refusal.what())});
        }
        append(found_, memory_rule(violations_, slots(call_)));
        return from_further_run(std::move(found_), "");
    }

  private:
    void run_passes() {
        for (int pass = 0; pass <= std::min(call_.order, 1); ++pass) {
            run_pass(pass);
        }
        for (const Port& port : op_.info().inputs) {
            bool moves = false;
            frame_.directions.clear();
            for (std::size_t i = 0; i < ports_.size() && call_.order > 1 && !port.addend; ++i) {
                const Operand& input = call_.inputs[i];
                moves = moves || (input.differentiated && ports_[i] == &port);
                frame_.directions.push_back(
                    input.differentiated ? tensor_for(input, ports_[i] == &port) : Tensor());
            }
            if (moves) {
                run_pass(2);
            }
        }
        kernel_->close();
    }

    Tensor tensor_for(const Operand& operand, bool signs) {
        return signs ? random_signs(operand, substream(stream_, tensors_made_++))
                     : Tensor::filled(operand.dtype, operand.shape, 0);
    }

    void run_pass(int pass) {
        kernel_->run(pass, frame_);
        Arrays exact;
        std::size_t next = 0;
        for (const Slot& slot : slots_of_order(call_, pass)) {
            const auto result =
                std::find_if(results_.begin(), results_.end(),
                             [&](const TensorResult& r) { return r.name == slot.name; });
            if (result != results_.end() && applies(*result)) {
                exact = exact.empty()
                            ? run_kernels(Arithmetic::plain(call_), call_, pass, frame_, {})
                            : exact;
                compare(slot, exact[next]);
            }
            ++next;
        }
    }

    void compare(const Slot& slot, const Array& exact) {
        const Tensor want(slot.dtype, slot.shape);
        store(exact, want);
        const Tensor& got = frame_[slot];
        if (same_bits(got, want)) {
            return;
        }
        const std::vector<double> values = want.values();
        for (const Evidence& it :
             element_rule({slot, {.tolerance = Tolerance{}}, Bounds{.value = values}}, got)) {
            found_.push_back(
                {.kind = it.kind,
                 .tensor = slot.name,
                 .message = fmt::format("on data of +1 and -1, where every partial sum is exact, "
                                        "{} of {} elements differ from the exact result",
                                        it.ranking->failed, got.size()),
                 .rule = Rule::exact_probe,
                 .ranking = it.ranking});
        }
    }

    Call call_;
    const Op& op_;
    std::vector<const Port*> ports_;
    Record found_;
    std::uint64_t stream_;
    std::uint64_t tensors_made_ = 0;
    std::span<const TensorResult> results_;
    std::vector<Violation> violations_;
    std::unique_ptr<Kernel> kernel_;
    Frame frame_;
};

} // namespace

bool stays_exact_on_signs(const Lineage& lineage, DType dtype) {
    const double reach = 8 * std::sqrt(static_cast<double>(lineage.longest_sum));
    return !lineage.adds_stored_sums || reach * format_of(dtype).unit_roundoff <= 1;
}

Record run_exact_probes(Device& device, const Call& call, const Frame& data, std::uint64_t stream,
                        std::span<const TensorResult> results) {
    const std::optional<Node> node = multilinear_node(call);
    if (!node || std::ranges::none_of(results, applies)) {
        return {};
    }
    return SignRun(call, *node, data, stream, results).run(device);
}

} // namespace gradcheck
