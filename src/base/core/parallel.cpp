#include "base/core/parallel.hpp"

#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <optional>

namespace gradcheck {
namespace {

thread_local int enclosing_tasks = 0;

struct InTask {
    InTask() { ++enclosing_tasks; }
    InTask(const InTask&) = delete;
    InTask& operator=(const InTask&) = delete;
    ~InTask() { --enclosing_tasks; }
};

/// A thread that waits for an outermost loop helps with the loops inside it. One that waits for an
/// inner loop takes no other work, which might need a lock that it holds.
template <class Work> void in_own_region(const Work& work) {
    if (enclosing_tasks > 0) {
        tbb::this_task_arena::isolate(work);
    } else {
        thread_local tbb::task_arena arena;
        arena.execute(work);
    }
}

} // namespace

void parallel_ranges(Index count, Index grain, const std::function<void(Index, Index)>& body) {
    grain = std::max<Index>(grain, 1);
    if (count <= grain) {
        if (count > 0) {
            body(0, count);
        }
        return;
    }
    in_own_region([&] {
        // Or an exception in an enclosing loop would cut this one short without a word.
        tbb::task_group_context own(tbb::task_group_context::isolated);
        tbb::parallel_for(
            Index{0}, (count + grain - 1) / grain,
            [&](Index range) {
                const InTask in_task;
                body(range * grain, std::min(count, (range + 1) * grain));
            },
            tbb::simple_partitioner(), own);
    });
}

void run_beside(const std::function<void()>& parallel, const std::function<void()>& serial) {
    in_own_region([&] {
        tbb::task_group_context own(tbb::task_group_context::isolated);
        tbb::task_group group(own);
        group.run([&] {
            const InTask in_task;
            serial();
        });
        group.run_and_wait(parallel);
    });
}

void limit_threads(int threads) {
    static std::optional<tbb::global_control> limit;
    limit.emplace(tbb::global_control::max_allowed_parallelism, static_cast<std::size_t>(threads));
}

int available_cores() { return tbb::info::default_concurrency(); }

} // namespace gradcheck
