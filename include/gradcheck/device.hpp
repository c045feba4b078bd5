#pragma once

#include <gradcheck/call.hpp>
#include <gradcheck/error.hpp>
#include <gradcheck/policy.hpp>
#include <gradcheck/tensor.hpp>

#include <memory>
#include <string>
#include <vector>

namespace gradcheck {

/// The tensors of a call, in host memory. Each list runs parallel to the call's inputs or outputs,
/// with an absent tensor where the operand is not differentiated. The caller allocates what a pass
/// writes. With S = sum <directions[i], grads[i]>:
///
///     pass  reads                                       writes
///     0     inputs                                      outputs
///     1     inputs, outputs, grad_outputs               grads
///     2     inputs, outputs, grad_outputs, directions   grads2 = dS/dx, jvps = dS/dgy
///
/// Pass 0 resets an auxiliary output that it does not produce to an absent tensor.
struct Frame {
    Tensors inputs;
    Tensors outputs;
    Tensors grad_outputs;
    Tensors grads;
    Tensors directions;
    Tensors grads2;
    Tensors jvps;

    [[nodiscard]] const Tensor& operator[](const Slot& slot) const;
};

/// One call on one device; it holds whatever the forward pass saves. Pass 0 runs first. Passes 1
/// and 2 may then run several times with other upstream gradients and directions, and pass 0 may
/// start over with other inputs. One thread uses it at a time, and several may be alive at once.
class Kernel {
  public:
    virtual ~Kernel() = default;
    /// Throws Unsupported or Crash; any other exception ends the run.
    virtual void run(int pass, Frame& frame) = 0;
    /// Follows the last pass, if a result still depends on a clean end. Throws Crash.
    virtual void close() {}
};

/// A device's answer about one concrete call.
struct Support {
    int order = -1;       ///< The highest derivative it computes; -1 if it cannot run the call.
    std::string reason;   ///< Why not more.
    bool strides = false; ///< It takes non-contiguous tensors; otherwise it gets contiguous ones.
    bool output_strides = false; ///< It also writes into non-contiguous results.
    /// It has seen that the call `is_mixed`. Unless it says so, it is never given such a call.
    bool mixed = false;
};

struct DeviceInfo {
    std::string name;
    std::string description; ///< Library versions and hardware, for the report.
    /// The ops it declares, those that the catalogue lacks included.
    std::vector<std::string> ops;
    Policy policy; ///< The precision it works at.
    /// It promises the same bits from the same data, random draws aside.
    bool deterministic = false;
    /// It runs a named graph that it does not declare node by node, as it does an unnamed one.
    bool expands_named_graphs = false;
    std::vector<Mode> modes; ///< Those that it has beside `Mode::rev`.
    /// Its double backward is a framework's derivative of its backward.
    bool differentiates_backward = false;
};

/// A back end under test. Several threads call it at once.
class Device {
  public:
    virtual ~Device() = default;
    [[nodiscard]] virtual const DeviceInfo& info() const = 0;
    [[nodiscard]] virtual Support supports(const Call& call) = 0;
    [[nodiscard]] virtual std::unique_ptr<Kernel> prepare(const Call& call) = 0;
    /// The outputs' shapes for an op that has no definition. One output is `y`, several are `y[i]`.
    [[nodiscard]] virtual std::vector<Shape> output_shapes(const Call& call);
};

/// The catalogue's analytic kernels, in every dtype, at the strict tier.
std::shared_ptr<Device> cpu_device();

} // namespace gradcheck
