#pragma once

#include <gradcheck/check.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace gradcheck {

struct ExploreOptions {
    CheckOptions checking; ///< Its seed picks the cases as well as their data.
    std::vector<DType> dtypes{floating_dtypes.begin(), floating_dtypes.end()};
    /// The search ends at whichever limit comes first. 0: no such limit.
    Index count = 1000;
    double seconds = 50;
    bool fail_fast = false; ///< End at the first failure.
    /// Asked before each check, shrinking included. Once it says yes, what was found is returned.
    std::function<bool()> interrupted;
};

/// One cause of failure.
struct Failure {
    /// Small, and complete: it has its dtype, order, seed and policy, so it fails by default
    /// options.
    Case spec;
    /// The verdict on it. The failing tensor's diagnosis has what shrinking learned.
    Result result;
    /// A case that has to run first, in the same process, if the kernel keeps something stale.
    std::optional<Case> after;
    Index cases = 1; ///< How many generated cases failed for this cause.
};

struct Exploration {
    std::vector<Failure> failures;
    /// One for each aim and dtype: of the cases that did not fail, the one that came closest.
    std::vector<Result> others;
    Index cases = 0;
};

/// Checks generated cases of a catalogue op. Throws Error if there is no such op.
Exploration explore(const std::string& op, Device& device, const ExploreOptions& options = {});

/// The same for variations of one case, such as a graph or an op that only the device knows. Its
/// attributes and ranks stay, and axes of equal size stay equal.
Exploration explore(const Case& example, Device& device, const ExploreOptions& options = {});

/// Reduces a case whose check under `options` gave `failure`, a `fail` or a `crash`.
Failure shrink(const Case& spec, const Result& failure, Device& device,
               const CheckOptions& options = {});

} // namespace gradcheck
