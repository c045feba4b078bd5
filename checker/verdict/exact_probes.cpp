#include "checker/verdict/exact_probes.hpp"

#include "base/array/passes.hpp"
#include "base/core/layout.hpp"
#include "base/core/random.hpp"
#include "base/core/simd.hpp"
#include "checker/run/execute.hpp"
#include "checker/run/guarded.hpp"
#include "checker/verdict/compare.hpp"

#include <gradcheck/op.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gradcheck {
namespace {

bool applies(const TensorResult& result) {
    const Precision& precision = result.precision;
    return (result.status == Status::pass || result.status == Status::inconclusive) &&
           result.longest_sum > 1 && precision.exact_probes && precision.tier <= Tier::saved &&
           !precision.tolerance &&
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

bool is_addend(const Call& call, const Operand& input) {
    const std::vector<Port>& ports = call.definition->info().inputs;
    return std::any_of(ports.begin(), ports.end(),
                       [&](const Port& port) { return port.name == input.port && port.addend; });
}

class Probe {
  public:
    Probe(Device& device, const Call& call, const Frame& data, std::uint64_t stream,
          std::span<TensorResult> results)
        : call_(without_strides(call)), stream_(stream), results_(results),
          kernel_(checked_kernel(device, call_, violations_)) {
        for (const Operand& input : call_.inputs) {
            frame_.inputs.push_back(!is_floating(input.dtype)
                                        ? data.inputs[frame_.inputs.size()]
                                        : tensor_for(input, !is_addend(call_, input)));
        }
        for (const Operand& output : call_.outputs) {
            frame_.grad_outputs.push_back(
                output.differentiated && call_.order > 0 ? tensor_for(output, true) : Tensor());
        }
    }

    void run() {
        for (int pass = 0; pass <= std::min(call_.order, 1); ++pass) {
            run_pass(pass);
        }
        for (const Port& port : call_.definition->info().inputs) {
            if (call_.order < 2 || port.addend || !call_.wants(port.name)) {
                continue;
            }
            frame_.directions.clear();
            for (const Operand& input : call_.inputs) {
                frame_.directions.push_back(
                    input.differentiated ? tensor_for(input, input.port == port.name) : Tensor());
            }
            run_pass(2);
        }
        kernel_->close();
    }

    [[nodiscard]] const std::vector<Violation>& violations() const { return violations_; }

  private:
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
                            ? run_kernels(Arithmetic::plain(call_.dtype), call_, pass, frame_, {})
                            : exact;
                compare(slot, exact[next], *result);
            }
            ++next;
        }
    }

    void compare(const Slot& slot, const Array& exact, TensorResult& result) const {
        const Tensor want(call_.dtype, slot.shape);
        store(exact, want);
        const Tensor& got = frame_[slot];
        if (same_bits(got, want)) {
            return;
        }
        const std::vector<double> values = want.values();
        TensorResult verdict =
            judge_elements(slot, got, {.value = values}, {.tolerance = Tolerance{}});
        if (verdict.status == Status::fail) {
            result.status = Status::fail;
            result.rule = "exact_probe";
            result.message = fmt::format("on data of +1 and -1, where every partial sum is exact, "
                                         "{} of {} elements differ from the exact result",
                                         verdict.failed, verdict.elements);
            result.failed = verdict.failed;
            result.worst = std::move(verdict.worst);
            result.histogram = verdict.histogram;
            result.heat_maps = std::move(verdict.heat_maps);
        }
    }

    Call call_;
    std::uint64_t stream_;
    std::uint64_t tensors_made_ = 0;
    std::span<TensorResult> results_;
    std::vector<Violation> violations_;
    std::unique_ptr<Kernel> kernel_;
    Frame frame_;
};

} // namespace

bool stays_exact_on_signs(const Lineage& lineage, DType dtype) {
    const double reach = 8 * std::sqrt(static_cast<double>(lineage.longest_sum));
    return !lineage.adds_stored_sums || reach * format_of(dtype).unit_roundoff <= 1;
}

std::vector<Violation> run_exact_probes(Device& device, const Call& call, const Frame& data,
                                        std::uint64_t stream, std::span<TensorResult> results) {
    if (!call.definition->info().multilinear || std::ranges::none_of(results, applies)) {
        return {};
    }
    try {
        Probe probe(device, call, data, stream, results);
        probe.run();
        return probe.violations();
    } catch (const Unsupported& refusal) {
        for (TensorResult& result : results) {
            if (applies(result)) {
                result.status = Status::inconclusive;
                result.message = fmt::format("the device refused the exact probes, though it took "
                                             "the same call on other data: {}",
                                             refusal.what());
            }
        }
        return {};
    }
}

} // namespace gradcheck
