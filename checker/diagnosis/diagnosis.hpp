#pragma once

#include "checker/run/execute.hpp"
#include "checker/trial.hpp"

#include <functional>

namespace gradcheck {

/// A case as it ran.
struct Scene {
    const Case& spec;
    const Call& call;
    const Standard& standard;
    const Data& data;
    const Frame& got;
    PreciseOracle* oracle = nullptr; ///< Null if another judge gave the verdicts.
    Device* device = nullptr;        ///< Null for recorded results.
    std::uint64_t seed = 0;
    std::optional<bool> repeatable; ///< As in Result.
    /// The verdicts on another run with the same data. Set if there is a device.
    std::function<std::vector<TensorResult>(const Execution&, const Call&)> judge;
};

/// Says what each failing tensor looks like, the most telling finding first. It changes no verdict,
/// and survives a crash in the few further runs that it makes.
void diagnose(const Scene& scene, std::span<TensorResult> results);

} // namespace gradcheck
