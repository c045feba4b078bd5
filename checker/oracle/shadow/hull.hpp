#pragma once

#include <gradcheck/tensor.hpp>

#include <span>

namespace gradcheck::shadowing {

/// Where one side of a function's choices moves one tensor.
struct Side {
    struct Change {
        Index position;
        double by;
    };
    std::vector<Change> changes;
    bool nudged = false;
    bool sums_choices = false;

    /// Both are contiguous and in fp64.
    static Side between(const Tensor& truth, const Tensor& side, bool nudged, bool sums_choices);
};

/// Each element's range over the truth and the sides.
struct Hull {
    std::vector<double> middle;
    std::vector<double> radius;
    std::vector<double> mean; ///< Of the truth and the sides, which is itself a right result.
    bool exact = true;        ///< All of it comes from inputs that lie exactly on a kink.
};

/// `count` sides were looked for, and those that are left out are the truth's own. Empty if none
/// changes anything.
Hull hull_of(const Tensor& truth, std::span<const Side> sides, int count);

} // namespace gradcheck::shadowing
