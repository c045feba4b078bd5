#include "devices/cpu/emulated.hpp"

#include "devices/cpu/analytic_kernel.hpp"
#include "ops/common/op_names.hpp"

#include <gradcheck/op.hpp>
#include <gradcheck/spec.hpp>

#include <fmt/core.h>

namespace gradcheck {
namespace {

/// These are the ops whose operands autocast narrows.
bool multiplies_matrices(const Op& op) { return op.info().autocast; }

/// Factors that are wider than the working dtype, and attention's probabilities, are rounded to it.
Policy policy_of(const Gpu& gpu) {
    PolicyRule products{.tier = Tier::saved};
    std::ranges::copy_if(op_names(), std::back_inserter(products.ops),
                         [](const std::string& op) { return multiplies_matrices(*find_op(op)); });
    Policy policy = load_policy(std::string(gpu.name));
    policy.rules.insert(policy.rules.end(), {products, {.tier = Tier::strict}});
    return policy;
}

class EmulatedDevice final : public Device {
  public:
    explicit EmulatedDevice(const Gpu& gpu)
        : gpu_(gpu),
          info_{.name = fmt::format("emulated:{}", gpu.name),
                .description = fmt::format(
                    "The reference kernels, on a model of the tensor cores of {}", gpu.name),
                .ops = op_names(),
                .policy = policy_of(gpu),
                .deterministic = true,
                .expands_named_graphs = true} {}

    [[nodiscard]] const DeviceInfo& info() const override { return info_; }

    [[nodiscard]] Support supports(const Call& call) override {
        try {
            std::ignore = arithmetics(call);
        } catch (const Error& lacking) {
            return {.reason = lacking.what(), .mixed = true};
        }
        return analytic_support(call);
    }

    [[nodiscard]] std::unique_ptr<Kernel> prepare(const Call& call) override {
        return analytic_kernel(call, arithmetics(call));
    }

  private:
    /// Throws Error if the GPU lacks a dtype.
    [[nodiscard]] Arithmetics arithmetics(const Call& call) const {
        const Arithmetic& plain = Arithmetic::plain(call);
        Arithmetics by_pass{plain, plain, plain};
        if (!call.definition || !multiplies_matrices(*call.definition) ||
            plain.number != Arithmetic::Number::fp32) {
            return by_pass;
        }
        if (call.dtype != DType::fp32 || (allows_tf32(call.operand_bits) && gpu_.tf32.terms > 0)) {
            for (Arithmetic& arithmetic : by_pass) {
                arithmetic.cores.emplace(gpu_, call.dtype, call.dtype);
            }
        }
        // A single product takes two narrower factors as they are. Its derivatives have a wider
        // one.
        const DType left = call.inputs[0].dtype;
        const DType right = call.inputs[1].dtype;
        if (call.definition->info().multilinear && origin_of(left) > origin_of(call.dtype) &&
            (left == right || (is_fp8(left) && is_fp8(right)))) {
            by_pass[0].cores.emplace(gpu_, left, right);
        }
        return by_pass;
    }

    Gpu gpu_;
    DeviceInfo info_;
};

} // namespace

std::shared_ptr<Device> emulated_device(const Gpu& gpu) {
    return std::make_shared<EmulatedDevice>(gpu);
}

} // namespace gradcheck
