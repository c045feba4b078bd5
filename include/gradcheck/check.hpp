#pragma once

#include <gradcheck/case.hpp>
#include <gradcheck/device.hpp>
#include <gradcheck/result.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace gradcheck {

struct CheckOptions {
    Oracle oracle = Oracle::precise; ///< An op with no definition is always checked by fd.
    int order = 2;                   ///< 0 or 1 narrows the case's own.
    std::uint64_t seed = 0;
    Policy policy; ///< Ranks after the case's `tolerance` and before the device's own.
    /// Say what a failure looks like, which may take further runs of the device.
    bool diagnose = true;
    /// For a diagnosis: what the caller would write to add the policies of these names.
    std::function<std::string(std::span<const std::string>)> spell_policies;
};

/// Judges every element of one case in one dtype. Known failures become `xfail` or `xpass`.
Result check(const Case& spec, DType dtype, Device& device, const CheckOptions& options = {});

/// The same on several devices, which share the oracle's work.
std::vector<Result> check(const Case& spec, DType dtype, std::span<Device* const> devices,
                          const CheckOptions& options = {});

/// Judges the case's `recorded` tensors, as the device "recorded".
Result check_recorded(const Case& spec, const CheckOptions& options = {});

/// Judges a case with `expect_error`, as the device "reference".
Result check_refusal(const Case& spec);

/// The data of a case and the oracle's values for it.
struct Reference {
    Call call;
    /// Inputs, upstream gradients and directions in their own dtypes; the rest in fp64.
    Frame frame;
};

Reference reference(const Case& spec, DType dtype, const CheckOptions& options = {});

} // namespace gradcheck
