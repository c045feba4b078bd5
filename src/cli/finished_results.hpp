#pragma once

#include "checker/run/jobs.hpp"
#include "cli/plan.hpp"
#include "reports/report.hpp"

#include <memory>
#include <vector>

namespace gradcheck::cli {

/// Holds a run's results as its tasks finish, in such a way that running out of memory costs the
/// rest of the run and not its report.
class FinishedResults {
  public:
    /// `memory` is what the run has available.
    FinishedResults(const std::vector<Task>& tasks, double memory);

    [[nodiscard]] Index expected() const { return std::ssize(slots_); }

    /// Throws std::bad_alloc once the results fill half of the memory: a container's limit would
    /// kill the process with no warning, and the reports need room too.
    void keep(std::size_t task, const std::vector<Result>& results);

    /// Moves the results of the tasks that count as finished into the report, in order.
    void move_to(reports::Report& report, const JobPool::Outcome& outcome);

  private:
    const std::vector<Task>& tasks_;
    std::vector<std::size_t> first_slots_; ///< By task.
    std::vector<reports::PackedResult> slots_;
    double room_;
    /// Never touched, and freed for the reports, in case an allocation fails before that.
    std::unique_ptr<char[]> reserve_;
};

} // namespace gradcheck::cli
