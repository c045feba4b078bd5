#include "checker/mutate/truth_device.hpp"

#include "base/core/frame_lists.hpp"
#include "base/core/recording.hpp"

namespace gradcheck::mutating {
namespace {

class TruthKernel final : public Kernel {
  public:
    TruthKernel(References& references, Call call)
        : references_(references), call_(std::move(call)) {}

    void run(int pass, Frame& frame) override {
        const Call call = up_to_order(call_, pass);
        const auto recording = references_.record(call, contiguous_data(frame));
        const Outline& outline = recording->outline();
        if (outline.order < pass) {
            throw Unsupported(outline.reason);
        }
        const std::vector<Slot> all = slots(call);
        for (std::size_t n = 0; n < all.size(); ++n) {
            if (all[n].order == pass) {
                frame[all[n]].copy_from(outline.truth[n].to(frame[all[n]].dtype()));
            }
        }
    }

  private:
    static Frame contiguous_data(Frame frame) {
        for (const Pass& pass : passes) {
            for (Tensor& tensor : frame.*pass.reads->tensors) {
                tensor = tensor ? tensor.contiguous() : tensor;
            }
        }
        return frame;
    }

    References& references_;
    Call call_;
};

class TruthDevice final : public Device, public References {
  public:
    explicit TruthDevice(Device& keeper)
        : keeper_(keeper), references_(dynamic_cast<References&>(keeper)) {}

    [[nodiscard]] const DeviceInfo& info() const override { return keeper_.info(); }

    [[nodiscard]] Support supports(const Call& call) override {
        Support support = keeper_.supports(call);
        support.output_strides = support.strides;
        return support;
    }

    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<TruthKernel>(references_, call);
    }

    [[nodiscard]] std::vector<Shape> output_shapes(const Call& call) override {
        return keeper_.output_shapes(call);
    }

    [[nodiscard]] bool has_reference(const Call& call) override {
        return references_.has_reference(call);
    }

    [[nodiscard]] std::unique_ptr<Recording> record(const Call& call, const Frame& data) override {
        return references_.record(call, data);
    }

  private:
    Device& keeper_;
    References& references_;
};

} // namespace

std::shared_ptr<Device> truth_device(Device& keeper) {
    return std::make_shared<TruthDevice>(keeper);
}

} // namespace gradcheck::mutating
