#pragma once

#include <gradcheck/result.hpp>

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace gradcheck {

struct Job {
    double memory = 0; ///< Roughly its peak, in bytes.
    std::function<std::vector<Result>()> work;
};

/// Starts jobs in order, on as many threads as their memory allows. What comes out does not depend
/// on the number of threads: when a job ends the run, all those before it finish, and those after
/// it are forgotten.
class JobPool {
  public:
    struct Options {
        int threads = 1;
        double memory = 0; ///< For all running jobs. A larger job runs alone.
        /// Whether a result ends the run. An exception always does.
        std::function<bool(const Result&)> is_last;
        /// Called as each result arrives, one at a time.
        std::function<void(const Result&)> on_result;
        /// Takes a job's results in place of the Outcome, which then has an empty list for it.
        /// Called one at a time, and never after `stop`. What it throws is the job's error.
        std::function<void(std::size_t job, const std::vector<Result>&)> keep;
    };

    struct Outcome {
        /// By job; none for one that did not finish.
        std::vector<std::optional<std::vector<Result>>> results;
        std::exception_ptr error;
        std::size_t last_job = 0; ///< The one that threw `error`.
    };

    JobPool(std::vector<Job> jobs, Options options);
    /// Waits for the jobs that are running.
    ~JobPool();

    /// Whether the run ended within that time.
    bool wait_for(std::chrono::milliseconds time);

    /// Ends the run, and gives what has finished by now.
    Outcome stop();

  private:
    void serve();
    void finish(std::size_t job, std::vector<Result> results, std::exception_ptr error);

    std::vector<Job> jobs_;
    Options options_;
    std::mutex mutex_;
    std::condition_variable room_;
    std::condition_variable ended_;
    Outcome outcome_;
    std::size_t next_ = 0;
    std::size_t end_; ///< Jobs from here on are not wanted.
    int running_ = 0;
    double memory_in_use_ = 0;
    std::vector<std::thread> threads_;
};

} // namespace gradcheck
