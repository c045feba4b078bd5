#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/verdict/conclude.hpp"

#include <gradcheck/check.hpp>

namespace gradcheck {

/// What the library's own callers may set beyond CheckOptions.
struct Method {
    /// The oracle is confirmed at 50 digits, which is most of the cost of a failure. Not needed for
    /// the steps of a search whose outcome is confirmed, nor for faults that are known to be there.
    bool confirms = true;
    /// A case that is run too unless the first fails. It can only add a failure.
    const Case* further = nullptr;
    /// Called if that case is the one that failed.
    std::function<void()> on_further_failure;
    /// What only the caller knows, such as what it left out, once the device has run.
    std::function<Record(const Dossier&)> more_evidence;
    /// For a device that the caller can switch to other ways of computing: what goes wrong in
    /// those, given the first result. `again` examines it once more, against the same oracle.
    std::function<Record(const Result& first, const std::function<Result()>& again)> variants;
};

std::vector<Result> check_by(const Method& method, const Case& spec, DType dtype,
                             std::span<Device* const> devices, const CheckOptions& options);

} // namespace gradcheck
