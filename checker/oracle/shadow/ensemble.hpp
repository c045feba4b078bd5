#pragma once

#include "base/core/recording.hpp"
#include "checker/oracle/shadow/hull.hpp"

#include <list>

namespace gradcheck::shadowing {

/// The replays of one recording. Each is made when it is first wanted, and kept.
class Ensemble {
  public:
    Ensemble(std::unique_ptr<Recording> recording, std::uint64_t seed)
        : recording_(std::move(recording)), seed_(seed) {}

    [[nodiscard]] const Outline& outline() const { return recording_->outline(); }

    /// Of a slot, in the first `count` runs of that kind; fewer if some broke down.
    std::vector<Tensor> shadows(const Latitude& latitude, std::size_t slot, int count,
                                Replay::Kind kind = Replay::Kind::shadow);

    /// Of a slot, among the first `count`. An output has none that are nudged: its value on a jump
    /// is part of the function.
    std::vector<Side> sides(const Latitude& latitude, std::size_t slot, int count, bool is_output);

    /// Whether one of the first `count` sides changes any result.
    bool has_sides(const Latitude& latitude, int count);

  private:
    struct Runs {
        Latitude latitude;
        std::vector<Tensors> shadows;
        std::vector<Tensors> aligned;
        std::vector<std::vector<Side>> sides;
    };

    Runs& runs_for(const Latitude& latitude);

    std::unique_ptr<Recording> recording_;
    std::uint64_t seed_;
    std::list<Runs> runs_;
};

} // namespace gradcheck::shadowing
