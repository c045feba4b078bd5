// What differences alone cannot tell: whether a result depends on an element at all.

#include "base/core/random.hpp"
#include "base/core/rounding.hpp"
#include "checker/oracle/differences/probe.hpp"
#include "checker/verdict/acceptable.hpp"

#include <algorithm>

namespace gradcheck::fd {

Measurement::Standing Probe::standing_of_non_finite(Index position, bool moves_results) {
    using enum Measurement::Standing;
    // A NaN shows which infinite results read the element. One that is NaN already can only be
    // traced to it by some other value that cures it.
    bool feeds = false;
    bool causes = false;
    for (const double other : {not_a_number, -point_[position], 0.5, 2.0}) {
        const Tensor moved = origin_.clone();
        moved.set(position, other);
        evaluate(moved, above_);
        for (std::size_t i = 0; i < centre_.size(); ++i) {
            feeds = feeds || (!is_finite(centre_[i]) && kind_of(above_[i]) != kind_of(centre_[i]));
            causes = causes || (!is_finite(centre_[i]) && is_finite(above_[i]));
        }
    }
    if (feeds) {
        return causes && !moves_results ? outside_domain : undecided;
    }
    return std::ranges::any_of(centre_, [](double y) { return std::isnan(y); }) ? undecided
                                                                                : judged;
}

bool Probe::drowns(const std::vector<bool>& elements) {
    const auto evaluate_moved = [&](double step) {
        std::vector<double> moved = point_;
        for (Index i = 0; i < std::ssize(moved); ++i) {
            const double sign = random_bits(0, i) % 2 == 0 ? 1 : -1;
            moved[i] += elements[i] ? sign * step * scale(i, false) : 0;
        }
        evaluate(Tensor::from_values(origin_.dtype(), origin_.shape(), moved), above_);
    };
    // A result that a NaN does not reach reads these elements through comparisons at most. One that
    // is zero has no rounding to hide in.
    evaluate_moved(not_a_number);
    std::vector<std::size_t> still;
    Index reached = 0;
    for (std::size_t i = 0; i < centre_.size(); ++i) {
        if (std::isnan(above_[i]) && weights_[i] != 0) {
            ++reached;
            if (centre_[i] != 0) {
                still.push_back(i);
            }
        }
    }
    // A flat stretch ends in a jump or a kink, but a slope under the rounding creeps out of it.
    Index creeping = 0;
    const int doublings = std::min(2 * noise_.format.bits, std::ilogb(noise_.format.largest) - 2);
    for (int turn = 0; turn < 2 * doublings && 2 * (creeping + std::ssize(still)) > reached;
         ++turn) {
        evaluate_moved(std::ldexp(turn % 2 == 0 ? largest_step_ : -largest_step_, turn / 2));
        std::erase_if(still, [&](std::size_t i) {
            const double change = std::abs(above_[i] - centre_[i]);
            // As the step doubles, a slope that was under half an ulp comes to one. The budget of a
            // difference hides a few more.
            creeping += static_cast<Index>(change > 0 &&
                                           change <= error_factor * ulp(noise_.format, centre_[i]));
            return change != 0;
        });
    }
    return 2 * (creeping + std::ssize(still)) > reached;
}

} // namespace gradcheck::fd
