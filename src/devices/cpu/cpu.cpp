#include "devices/cpu/analytic_kernel.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/device.hpp>

namespace gradcheck {
namespace {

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

    [[nodiscard]] Support supports(const Call& call) override { return analytic_support(call); }

    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        const Arithmetic& plain = Arithmetic::plain(call);
        return analytic_kernel(call, {plain, plain, plain});
    }

  private:
    DeviceInfo info_;
};

} // namespace

std::shared_ptr<Device> cpu_device() { return std::make_shared<CpuDevice>(); }

} // namespace gradcheck
