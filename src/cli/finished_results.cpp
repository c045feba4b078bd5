#include "cli/finished_results.hpp"

#include <algorithm>
#include <new>

namespace gradcheck::cli {

FinishedResults::FinishedResults(const std::vector<Task>& tasks, double memory)
    : tasks_(tasks), room_(memory / 2) {
    constexpr double largest_reserve = 64 << 20;
    reserve_ = std::make_unique_for_overwrite<char[]>(
        static_cast<std::size_t>(std::min(memory / 16, largest_reserve)));
    std::size_t count = 0;
    for (const Task& task : tasks) {
        first_slots_.push_back(count);
        count += task.results;
    }
    slots_.resize(count);
}

void FinishedResults::keep(std::size_t task, const std::vector<Result>& results) {
    std::size_t slot = first_slots_[task];
    for (const Result& result : results) {
        slots_[slot] = reports::PackedResult(result);
        room_ -= static_cast<double>(slots_[slot++].memory());
    }
    if (room_ < 0) {
        throw std::bad_alloc();
    }
}

void FinishedResults::move_to(reports::Report& report, const JobPool::Outcome& outcome) {
    reserve_.reset();
    reports::Run& run = report.runs.front();
    for (std::size_t task = 0; task < tasks_.size(); ++task) {
        for (Index i = 0; i < tasks_[task].results; ++i) {
            if (!outcome.results[task]) {
                slots_[first_slots_[task] + i] = {};
            } else if (run.shard) {
                run.positions.push_back(tasks_[task].position + i);
            }
        }
    }
    std::erase_if(slots_, [](const reports::PackedResult& slot) { return slot.empty(); });
    report.results.packed = std::move(slots_);
}

} // namespace gradcheck::cli
