#pragma once

#include <gradcheck/call.hpp>

#include <vector>

namespace gradcheck::exploring {

/// Foresees how long a case will take, from the largest so far.
class Pace {
  public:
    /// `by_axis` is for calls that all have the ranks of one example. A kernel may loop over any
    /// axis, so few elements do not make a case quick.
    explicit Pace(bool by_axis) : by_axis_(by_axis) {}

    void note(const Call& call, double seconds);

    /// In proportion to its work, or to an axis if that is worse. 0 for a call that is in no way
    /// larger than any so far.
    [[nodiscard]] double seconds_for(const Call& call) const;

  private:
    struct Timed {
        double size = 0;
        double seconds = 0;
    };

    [[nodiscard]] std::vector<double> sizes_of(const Call& call) const;

    bool by_axis_;
    std::vector<Timed> largest_; ///< By each of the sizes.
};

} // namespace gradcheck::exploring
