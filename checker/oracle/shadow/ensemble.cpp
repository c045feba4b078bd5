#include "checker/oracle/shadow/ensemble.hpp"

#include <algorithm>

namespace gradcheck::shadowing {

Ensemble::Runs& Ensemble::runs_for(const Latitude& latitude) {
    const auto found = std::ranges::find(runs_, latitude, &Runs::latitude);
    return found != runs_.end() ? *found : runs_.emplace_back(Runs{latitude});
}

std::vector<Tensor> Ensemble::shadows(const Latitude& latitude, std::size_t slot, int count,
                                      Replay::Kind kind) {
    Runs& runs = runs_for(latitude);
    std::vector<Tensors>& made = kind == Replay::Kind::aligned ? runs.aligned : runs.shadows;
    std::vector<Tensor> found;
    for (int number = 0; number < count; ++number) {
        if (number == std::ssize(made)) {
            made.push_back(recording_->replay({kind, latitude, seed_, number}).results);
        }
        if (!made[number].empty()) {
            found.push_back(made[number][slot]);
        }
    }
    return found;
}

std::vector<Side> Ensemble::sides(const Latitude& latitude, std::size_t slot, int count,
                                  bool is_output) {
    std::vector<std::vector<Side>>& made = runs_for(latitude).sides;
    std::vector<Side> found;
    for (int number = 0; number < count && outline().chooses; ++number) {
        if (number == std::ssize(made)) {
            const Replay replay{Replay::Kind::side, latitude, seed_, number};
            const Replayed side = recording_->replay(replay);
            std::vector<Side>& by_slot = made.emplace_back();
            for (std::size_t n = 0; n < side.results.size(); ++n) {
                by_slot.push_back(Side::between(outline().truth[n], side.results[n],
                                                replay.is_nudged(), side.sums_choices[n] != 0));
            }
        }
        if (!made[number].empty() && !(is_output && made[number][slot].nudged)) {
            found.push_back(made[number][slot]);
        }
    }
    return found;
}

bool Ensemble::has_sides(const Latitude& latitude, int count) {
    for (std::size_t slot = 0; slot < outline().truth.size(); ++slot) {
        if (std::ranges::any_of(sides(latitude, slot, count, false),
                                [](const Side& side) { return !side.changes.empty(); })) {
            return true;
        }
    }
    return false;
}

} // namespace gradcheck::shadowing
