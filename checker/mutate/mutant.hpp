#pragma once

#include "checker/explore/generator.hpp"

#include <gradcheck/device.hpp>

#include <functional>

namespace gradcheck::mutating {

/// What a kernel is given.
struct Situation {
    const Call& call;
    const Frame& frame;
    Device& right; ///< Which has the op's reference, if the catalogue lacks it.

    /// The most terms in any sum behind the tensor.
    [[nodiscard]] Index longest_sum(const Slot& slot) const;
};

/// Whether the op's rules take the dtype of its result from an attribute.
inline bool is_cast(const Call& call) { return call.nodes.empty() && call.attrs.contains("to"); }

/// One way to be wrong, in one pass.
struct Fault {
    std::string kind; ///< A stable word, such as "tail_skipped".
    std::string text; ///< What goes wrong, for a person.
    int pass = 0;
    std::string tensor; ///< Such as "grad.x", a whole list included. Empty: all of the pass.
    /// Where a case that exposes it is to be looked for.
    exploring::Aim aim = exploring::Aim::attributes;
    std::vector<DType> dtypes{floating_dtypes.begin(), floating_dtypes.end()};

    /// Whether it shows in this tensor at all. Always, if not set.
    std::function<bool(const Situation&, const Slot&)> when;
    /// If set, the kernel works in this dtype throughout.
    std::optional<DType> inner_dtype;
    /// It is in casts alone, so a graph is run node by node.
    bool in_casts = false;
    /// Changes what the pass reads. The frame is a copy, and its tensors are not.
    std::function<void(const Call&, Frame&)> misread;
    /// Changes the right result, which is in fp64 and contiguous.
    std::function<void(const Situation&, const Slot&, const Tensor& values)> corrupt;
    /// Puts the result where it belongs, or elsewhere. A plain copy, if not set.
    std::function<void(const Tensor& result, const Tensor& target)> store;
    /// What it does to the tensors that it was given, once the results are out.
    std::function<void(Frame&)> afterwards;
    /// It shows in every other run only.
    bool intermittent = false;

    /// The tensors in which it shows.
    [[nodiscard]] std::vector<Slot> targets(const Situation& situation) const;
};

/// A right device with one fault, held to the default tier. It runs a graph named `op` as one
/// kernel.
std::unique_ptr<Device> mutant_device(const Fault& fault, const std::string& op,
                                      std::shared_ptr<Device> right = cpu_device());

/// Every fault that may exist in a kernel of the source's op or graph.
std::vector<Fault> faults_for(const exploring::Source& source);

/// The further faults that the dtypes of this call make possible.
std::vector<Fault> mixed_faults(const Call& call);

} // namespace gradcheck::mutating
