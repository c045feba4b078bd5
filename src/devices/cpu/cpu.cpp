#include "base/array/passes.hpp"
#include "base/core/draw.hpp"
#include "base/core/random.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/device.hpp>

namespace gradcheck {
namespace {

class CpuKernel : public Kernel {
  public:
    explicit CpuKernel(Call call) : call_(std::move(call)) {}

    void run(int pass, Frame& frame) override {
        const Arithmetic& arithmetic = Arithmetic::plain(call_);
        if (pass == 0) {
            draw(arithmetic, frame);
        }
        const Arrays results = run_kernels(arithmetic, call_, pass, frame, draws_);
        std::size_t next = 0;
        for (const Slot& slot : slots_of_order(call_, pass)) {
            store(results[next++], frame[slot], call_.fp8_overflow);
        }
    }

  private:
    /// Seeded by the data, so that a run can be repeated and yet other data gets other draws.
    void draw(const Arithmetic& arithmetic, const Frame& frame) {
        draws_.clear();
        for (const Operand& output : call_.outputs) {
            if (output.draw) {
                const Tensor x = frame.inputs[0].contiguous();
                const std::string_view bytes(reinterpret_cast<const char*>(x.data()),
                                             x.size() * byte_size(x.dtype()));
                draws_.push_back(arithmetic.load(sample_draw(output, stable_hash(bytes))));
            }
        }
    }

    Call call_;
    Arrays draws_;
};

class CpuDevice : public Device {
  public:
    CpuDevice()
        : info_{.name = "cpu",
                .description = "The reference kernels, on Eigen",
                .ops = op_names(),
                .policy = tier_policy(Tier::strict),
                .deterministic = true,
                .expands_named_graphs = true} {}

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }

    [[nodiscard]] Support supports(const Call& call) override {
        return call.definition ? Support{2, "", true, true, true}
                               : Support{-1, "'" + call.op + "' is not in the catalogue"};
    }

    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        return std::make_unique<CpuKernel>(call);
    }

  private:
    DeviceInfo info_;
};

} // namespace

std::shared_ptr<Device> cpu_device() { return std::make_shared<CpuDevice>(); }

} // namespace gradcheck
