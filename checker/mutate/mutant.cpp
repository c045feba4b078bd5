#include "checker/mutate/mutant.hpp"

#include "base/array/body.hpp"
#include "base/array/passes.hpp"
#include "base/core/frame_lists.hpp"
#include "base/core/recording.hpp"
#include "checker/run/graph_kernel.hpp"

#include <algorithm>
#include <atomic>

namespace gradcheck::mutating {
namespace {

/// A cast within a graph is part of its formula, and stays.
Call in_dtype(Call call, DType dtype, bool in_graph = false) {
    call.dtype = dtype;
    for (auto* operands : {&call.inputs, &call.outputs}) {
        for (Operand& operand : *operands) {
            operand.dtype = is_floating(operand.dtype) ? dtype : operand.dtype;
        }
    }
    if (is_cast(call) && !in_graph) {
        call.attrs["to"] = std::string(name(dtype));
    }
    for (Node& node : call.nodes) {
        node.call = in_dtype(node.call, dtype, true);
    }
    return call;
}

class MutantKernel final : public Kernel {
  public:
    MutantKernel(const Fault& fault, Device& right, const Call& call, bool dormant)
        : fault_(fault), call_(call), device_(right),
          right_(right.prepare(fault.inner_dtype ? in_dtype(call, *fault.inner_dtype) : call)),
          dormant_(dormant) {}

    void run(int pass, Frame& frame) override {
        const Situation situation{call_, frame, device_};
        const std::vector<Slot> targets =
            pass == fault_.pass && !dormant_ ? fault_.targets(situation) : std::vector<Slot>{};
        Frame read = frame;
        if (!targets.empty() && fault_.misread) {
            fault_.misread(call_, read);
        }
        const Frame right = computed(pass, std::move(read));
        for (const Slot& slot : slots_of_order(call_, pass)) {
            const bool hit = std::any_of(targets.begin(), targets.end(),
                                         [&](const Slot& it) { return it.name == slot.name; });
            const Tensor values = right[slot].to(DType::fp64);
            if (hit && fault_.corrupt) {
                fault_.corrupt(situation, slot, values);
            }
            const Tensor result = values.to(frame[slot].dtype());
            if (hit && fault_.store) {
                fault_.store(result, frame[slot]);
            } else {
                frame[slot].copy_from(result);
            }
        }
        if (!targets.empty() && fault_.afterwards) {
            fault_.afterwards(frame);
        }
    }

  private:
    /// Runs the right kernel into tensors of its own.
    Frame computed(int pass, Frame frame) {
        for (const FrameList& list : frame_lists) {
            for (Tensor& tensor : frame.*list.tensors) {
                if (tensor && is_floating(tensor.dtype())) {
                    const DType dtype = fault_.inner_dtype.value_or(tensor.dtype());
                    tensor =
                        list.is_written(pass) ? Tensor(dtype, tensor.shape()) : tensor.to(dtype);
                }
            }
        }
        right_->run(pass, frame);
        return frame;
    }

    const Fault& fault_;
    Call call_;
    Device& device_;
    std::unique_ptr<Kernel> right_;
    bool dormant_;
};

class MutantDevice final : public Device, public References {
  public:
    MutantDevice(Fault fault, std::shared_ptr<Device> right)
        : right_(std::move(right)), fault_(std::move(fault)),
          info_{.name = "mutant", .ops = right_->info().ops} {}

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }
    [[nodiscard]] Support supports(const Call& call) override { return right_->supports(call); }
    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        if (fault_.in_casts && !is_cast(call)) {
            return call.nodes.empty() ? std::make_unique<MutantKernel>(none_, *right_, call, true)
                                      : graph_kernel(*this, call, false, [](const auto&...) {});
        }
        const bool dormant = fault_.intermittent && prepared_++ % 2 == 0;
        return std::make_unique<MutantKernel>(fault_, *right_, call, dormant);
    }

    [[nodiscard]] std::vector<Shape> output_shapes(const Call& call) override {
        return right_->output_shapes(call);
    }
    [[nodiscard]] bool has_reference(const Call& call) override {
        return references_for(*right_, call) != nullptr;
    }
    [[nodiscard]] std::unique_ptr<Recording> record(const Call& call, const Frame& data) override {
        return dynamic_cast<References&>(*right_).record(call, data);
    }

    void declare(const std::string& op) { info_.ops.push_back(op); }

  private:
    std::shared_ptr<Device> right_;
    Fault fault_;
    Fault none_;
    DeviceInfo info_;
    std::atomic<int> prepared_ = 0;
};

} // namespace

Index Situation::longest_sum(const Slot& slot) const {
    if (References* references = references_for(right, call)) {
        const Call needed = up_to_order(call, slot.order);
        const std::vector<Slot> all = slots(needed);
        const auto recording = references->record(needed, frame);
        const std::vector<Provenance>& results = recording->outline().results;
        const auto n =
            static_cast<std::size_t>(std::ranges::find(all, slot.name, &Slot::name) - all.begin());
        return n < results.size() ? results[n].longest_sum : 0;
    }
    const Arithmetic& arithmetic = Arithmetic::plain(call);
    Arrays draws;
    for (const Operand& output : call.outputs) {
        if (output.draw) {
            draws.push_back(arithmetic.load(Tensor::filled(DType::fp64, output.shape, 1)));
        }
    }
    const Arrays results = run_kernels(arithmetic, call, slot.order, frame, draws);
    const std::vector<Slot> all = slots_of_order(call, slot.order);
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (all[i].name == slot.name && results[i]) {
            return results[i].body().lineage.longest_sum;
        }
    }
    return 0;
}

std::vector<Slot> Fault::targets(const Situation& situation) const {
    const Call& call = situation.call;
    if (std::count(dtypes.begin(), dtypes.end(), call.dtype) == 0) {
        return {};
    }
    std::vector<Slot> found = slots_of_order(call, pass);
    std::erase_if(found, [&](const Slot& slot) {
        const bool auxiliary =
            slot.order == 0 && call.outputs[slot.operand].role != Operand::Role::data;
        const bool other = !tensor.empty() && slot.name.substr(0, slot.name.find('[')) != tensor;
        return auxiliary || other || (when && !when(situation, slot));
    });
    return found;
}

std::unique_ptr<Device> mutant_device(const Fault& fault, const std::string& op,
                                      std::shared_ptr<Device> right) {
    auto device = std::make_unique<MutantDevice>(fault, std::move(right));
    device->declare(op);
    return device;
}

} // namespace gradcheck::mutating
