#pragma once

#include <gradcheck/tensor.hpp>

#include <atomic>
#include <chrono>

namespace gradcheck::cli {

/// Tells standard error how far a long run is: on a terminal in one line that is redrawn and in
/// the end erased, and in a log with a line every ten seconds.
class Progress {
  public:
    explicit Progress(Index total);
    ~Progress();

    /// From any thread.
    void count(bool failed);
    /// Call it often; it prints only when that is due.
    void show();

  private:
    using Clock = std::chrono::steady_clock;

    Index total_;
    std::atomic<Index> done_ = 0;
    std::atomic<Index> failed_ = 0;
    bool redraws_;
    bool drawn_ = false;
    Clock::time_point start_ = Clock::now();
    std::chrono::duration<double> due_;
};

} // namespace gradcheck::cli
