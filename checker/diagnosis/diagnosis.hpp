#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/run/execute.hpp"
#include "checker/verdict/evidence.hpp"

namespace gradcheck {

/// A case as it ran.
struct Scene : Question {
    OracleInterface& oracle;
    std::uint64_t data_seed = 0;
    std::optional<bool> repeatable; ///< As in Result.
    /// The verdicts on another run with the same data. Set if there is a device.
    std::function<std::vector<TensorResult>(const Execution&, const Call&)> judge;
    /// The verdicts on this run by another standard. Unset: no policy is suggested.
    std::function<std::vector<TensorResult>(const Standard&)> judge_by;
    std::function<std::string(std::span<const std::string>)>
        spell_policies; ///< As in CheckOptions.
};

/// Remarks on what each failing tensor looks like, the most telling finding first. It survives a
/// crash in the few further runs that it makes.
Record diagnose(const Scene& scene, std::span<const TensorResult> results);

} // namespace gradcheck
