#include "checker/explore/pace.hpp"

#include "checker/data/resize.hpp"

#include <algorithm>

namespace gradcheck::exploring {

std::vector<double> Pace::sizes_of(const Call& call) const {
    std::vector<double> sizes{work_of(call)};
    if (by_axis_) {
        for (const Operand& input : call.inputs) {
            sizes.insert(sizes.end(), input.shape.begin(), input.shape.end());
        }
    }
    return sizes;
}

void Pace::note(const Call& call, double seconds) {
    const std::vector<double> sizes = sizes_of(call);
    largest_.resize(std::max(largest_.size(), sizes.size()));
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        if (sizes[i] >= largest_[i].size) {
            largest_[i] = {sizes[i], seconds};
        }
    }
}

double Pace::seconds_for(const Call& call) const {
    const std::vector<double> sizes = sizes_of(call);
    double most = 0;
    for (std::size_t i = 0; i < std::min(sizes.size(), largest_.size()); ++i) {
        if (const Timed& known = largest_[i]; sizes[i] > known.size) {
            most = std::max(most, known.seconds * sizes[i] / std::max(known.size, 1.0));
        }
    }
    return most;
}

} // namespace gradcheck::exploring
