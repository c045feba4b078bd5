#include "checker/run/jobs.hpp"

#include <algorithm>
#include <system_error>

namespace gradcheck {

JobPool::JobPool(std::vector<Job> jobs, Options options)
    : jobs_(std::move(jobs)), options_(std::move(options)), end_(jobs_.size()) {
    outcome_.results.resize(jobs_.size());
    const auto wanted = std::min(jobs_.size(), static_cast<std::size_t>(options_.threads));
    try {
        while (threads_.size() < wanted) {
            threads_.emplace_back([this] { serve(); });
        }
    } catch (const std::system_error&) {
        if (threads_.empty()) { // Otherwise the threads that the system granted do all the work.
            throw;
        }
    }
}

JobPool::~JobPool() {
    stop();
    for (std::thread& thread : threads_) {
        thread.join();
    }
}

bool JobPool::wait_for(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, time, [&] { return next_ >= end_ && running_ == 0; });
}

JobPool::Outcome JobPool::stop() {
    const std::lock_guard lock(mutex_);
    end_ = 0;
    room_.notify_all();
    return std::move(outcome_);
}

void JobPool::serve() {
    std::unique_lock lock(mutex_);
    while (true) {
        room_.wait(lock, [&] {
            return next_ >= end_ || running_ == 0 ||
                   memory_in_use_ + jobs_[next_].memory <= options_.memory;
        });
        if (next_ >= end_) {
            return;
        }
        const std::size_t job = next_++;
        ++running_;
        memory_in_use_ += jobs_[job].memory;
        lock.unlock();

        std::vector<Result> results;
        std::exception_ptr error;
        try {
            results = jobs_[job].work();
        } catch (...) {
            error = std::current_exception();
        }

        lock.lock();
        --running_;
        memory_in_use_ -= jobs_[job].memory;
        if (job < end_) {
            finish(job, std::move(results), error);
        }
        room_.notify_all();
        if (running_ == 0 && next_ >= end_) {
            ended_.notify_all();
        }
    }
}

void JobPool::finish(std::size_t job, std::vector<Result> results, std::exception_ptr error) {
    if (options_.keep && !error) {
        try {
            options_.keep(job, results);
        } catch (...) {
            error = std::current_exception();
        }
    }
    if (error ||
        (options_.is_last && std::any_of(results.begin(), results.end(), options_.is_last))) {
        for (; end_ > job + 1; --end_) {
            outcome_.results[end_ - 1].reset();
        }
        outcome_.error = error;
        outcome_.last_job = job;
    }
    if (options_.on_result) {
        std::for_each(results.begin(), results.end(), options_.on_result);
    }
    if (!error) {
        outcome_.results[job] = options_.keep ? std::vector<Result>() : std::move(results);
    }
}

} // namespace gradcheck
