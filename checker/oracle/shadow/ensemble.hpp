#pragma once

#include "base/core/recording.hpp"
#include "checker/oracle/shadow/hull.hpp"
#include "checker/oracle/shadow/spread.hpp"

#include <list>
#include <map>

namespace gradcheck::shadowing {

/// The most that the whole shadows of one recording take. Any others are made again if a rule wants
/// more than their sums, which is seldom.
inline constexpr double bytes_of_kept_shadows = 256e6;

/// The replays of one recording. Each is made when it is first wanted.
class Ensemble {
  public:
    Ensemble(std::unique_ptr<Recording> recording, std::uint64_t seed,
             double room = bytes_of_kept_shadows)
        : recording_(std::move(recording)), seed_(seed), room_(room) {}

    [[nodiscard]] const Outline& outline() const { return recording_->outline(); }

    /// By slot. Empty if the run broke down.
    Tensors shadow(const Latitude& latitude, int number, Replay::Kind kind = Replay::Kind::shadow);

    /// Of a slot, over the first `count` shadows; fewer if some broke down.
    const Scatter& scatter(const Latitude& latitude, std::size_t slot, int count);

    /// Of a slot, among the first `count`. An output has none that are nudged: its value on a jump
    /// is part of the function.
    std::vector<Side> sides(const Latitude& latitude, std::size_t slot, int count, bool is_output);

    /// Whether one of the first `count` sides changes any result.
    bool has_sides(const Latitude& latitude, int count);

  private:
    struct Runs {
        Latitude latitude;
        std::map<std::pair<Replay::Kind, int>, Tensors> kept;
        std::map<int, std::vector<Scatter>> scatters; ///< By count, and by slot.
        std::vector<std::vector<Side>> sides;
    };

    Runs& runs_for(const Latitude& latitude);

    std::unique_ptr<Recording> recording_;
    std::uint64_t seed_;
    double room_; ///< For more whole shadows, in bytes.
    std::list<Runs> runs_;
};

} // namespace gradcheck::shadowing
