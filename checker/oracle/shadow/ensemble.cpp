#include "checker/oracle/shadow/ensemble.hpp"

#include <algorithm>

namespace gradcheck::shadowing {

Ensemble::Runs& Ensemble::runs_for(const Latitude& latitude) {
    const auto found = std::ranges::find(runs_, latitude, &Runs::latitude);
    return found != runs_.end() ? *found : runs_.emplace_back(Runs{latitude});
}

Tensors Ensemble::shadow(const Latitude& latitude, int number, Replay::Kind kind) {
    auto& kept = runs_for(latitude).kept;
    if (const auto found = kept.find({kind, number}); found != kept.end()) {
        return found->second;
    }
    Tensors results = recording_->replay({kind, latitude, seed_, number}).results;
    double bytes = 0;
    for (const Tensor& result : results) {
        bytes += static_cast<double>(result.size() * sizeof(double));
    }
    if (bytes <= room_) {
        room_ -= bytes;
        kept[{kind, number}] = results;
    }
    return results;
}

const Scatter& Ensemble::scatter(const Latitude& latitude, std::size_t slot, int count) {
    auto& scatters = runs_for(latitude).scatters;
    scatters.try_emplace(0, outline().truth.size());
    if (!scatters.contains(count)) {
        const auto fewer = std::prev(scatters.upper_bound(count));
        std::vector<Scatter> sums = fewer->second;
        for (int number = fewer->first; number < count; ++number) {
            const Tensors results = shadow(latitude, number);
            for (std::size_t n = 0; n < results.size(); ++n) {
                sums[n].add(outline().truth[n], results[n]);
            }
        }
        scatters[count] = std::move(sums);
    }
    return scatters[count][slot];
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
