#include "base/core/parallel.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>

using namespace gradcheck;

TEST_CASE("nested loops reach every item once, beside serial work") {
    std::vector<std::atomic<int>> visits(Index{37} * 101);
    bool ran = false;
    run_beside(
        [&] {
            parallel_ranges(37, 1, [&](Index row, Index) {
                parallel_ranges(101, 7, [&](Index begin, Index end) {
                    for (Index i = begin; i < end; ++i) {
                        ++visits[row * 101 + i];
                    }
                });
            });
        },
        [&] { ran = true; });
    CHECK(ran);
    CHECK(std::ranges::all_of(visits, [](const auto& count) { return count == 1; }));
}

TEST_CASE("an exception on either side reaches the caller, and cuts no loop short in silence") {
    const auto refuse = [] { throw std::domain_error("refused"); };
    bool cut_short = false;
    const auto count = [&cut_short] {
        std::atomic<Index> items = 0;
        parallel_ranges(20000, 1, [&](Index, Index) { ++items; });
        cut_short = cut_short || items != 20000;
    };
    CHECK_THROWS_AS(run_beside(count, refuse), std::domain_error);
    CHECK_THROWS_AS(run_beside(refuse, count), std::domain_error);
    CHECK_FALSE(cut_short);
}
