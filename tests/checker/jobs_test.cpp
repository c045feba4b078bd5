#include "checker/run/available_memory.hpp"
#include "checker/run/jobs.hpp"

#include <gradcheck/error.hpp>

#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>

using namespace gradcheck;

namespace {

JobPool::Outcome run_all(std::vector<Job> jobs, JobPool::Options options) {
    JobPool pool(std::move(jobs), std::move(options));
    REQUIRE(pool.wait_for(std::chrono::minutes(1)));
    return pool.stop();
}

std::vector<Result> one(Status status) { return {{.status = status}}; }

} // namespace

TEST_CASE("jobs run together only as far as their memory allows") {
    std::atomic<int> in_use = 0;
    std::atomic<bool> exceeded = false;
    std::latch together(2);
    std::vector<Job> jobs;
    for (int i = 0; i < 200; ++i) {
        const int memory = i < 2 ? 5 : 1 + i * 7 % 10;
        jobs.push_back({static_cast<double>(memory), [&, i, memory] {
                            exceeded = (in_use += memory) > 10 || exceeded;
                            i < 2 ? together.arrive_and_wait() : std::this_thread::yield();
                            in_use -= memory;
                            return one(Status::pass);
                        }});
    }
    const auto outcome = run_all(std::move(jobs), {.threads = 8, .memory = 10});
    CHECK_FALSE(exceeded.load());
    CHECK(outcome.results.back().has_value());
}

TEST_CASE("the first job that ends a run decides, not the first to finish") {
    std::latch later_one_ended(1);
    const auto outcome = run_all({{0, [] { return one(Status::pass); }},
                                  {0,
                                   [&]() -> std::vector<Result> {
                                       later_one_ended.wait();
                                       throw Error("the first");
                                   }},
                                  {0, [] { return one(Status::fail); }},
                                  {0, [] { return one(Status::pass); }}},
                                 {.threads = 4, .is_last = [&](const Result& result) {
                                      if (result.status == Status::fail) {
                                          later_one_ended.count_down();
                                      }
                                      return result.status == Status::fail;
                                  }});
    CHECK(outcome.error != nullptr);
    CHECK(outcome.last_job == 1);
    CHECK(outcome.results[0].has_value());
    CHECK_FALSE((outcome.results[1] || outcome.results[2] || outcome.results[3]));
}

TEST_CASE("results that cannot be kept end the run at their job") {
    const std::vector<Job> jobs(4, {0, [] { return one(Status::pass); }});
    const auto outcome = run_all(jobs, {.keep = [](std::size_t job, const std::vector<Result>&) {
                                     if (job == 2) {
                                         throw std::bad_alloc();
                                     }
                                 }});
    CHECK_THROWS_AS(std::rethrow_exception(outcome.error), std::bad_alloc);
    CHECK(outcome.last_job == 2);
    CHECK(outcome.results[1].value().empty());
    CHECK_FALSE((outcome.results[2] || outcome.results[3]));
}

TEST_CASE("available memory is the least that the system and each control group allow") {
    namespace fs = std::filesystem;
    std::string root = (fs::temp_directory_path() / "gradcheck-XXXXXX").string();
    REQUIRE(mkdtemp(root.data()) != nullptr);
    const auto write = [&](const std::string& file, const char* text) {
        fs::create_directories(fs::path(root + file).parent_path());
        std::ofstream(root + file) << text;
    };
    write("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n");
    CHECK(available_memory(root) == 8000 * 1024);

    write("/proc/self/cgroup", "4:memory:/docker/abc\n0::/job/step\n");
    write("/sys/fs/cgroup/job/step/memory.max", "max\n");
    write("/sys/fs/cgroup/job/memory.max", "5000000\n");
    write("/sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000000\nfile 3900000\n");
    CHECK(available_memory(root) == 4000000);

    // In a container, the process's own group is mounted at the top.
    write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "3000000\n");
    CHECK(available_memory(root) == 3000000);
    fs::remove_all(root);
}
