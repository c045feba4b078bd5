// What `conclude` makes of any evidence.

#include "checker/verdict/conclude.hpp"

#include <doctest/doctest.h>

#include <random>

using namespace gradcheck;
using Kind = Evidence::Kind;

namespace {

Dossier about_two_tensors(Record evidence) {
    return {.tensors = {{{.name = "y"}}, {{.name = "grad.x", .order = 1}}},
            .evidence = std::move(evidence)};
}

Status status_of(Record evidence) {
    return conclude(about_two_tensors(std::move(evidence))).status;
}

Evidence any_evidence(std::mt19937& random) {
    constexpr std::array kinds{Kind::agreement, Kind::agreement,   Kind::agreement, Kind::doubt,
                               Kind::fault,     Kind::unsupported, Kind::omission,  Kind::remark};
    return {.kind = kinds.at(random() % kinds.size()),
            .tensor = random() % 2 == 0 ? "y" : "grad.x",
            .message = "seen",
            .rule = static_cast<Rule>(random() % 11),
            .draw = static_cast<int>(random() % 3) - 1};
}

/// Calls `test` on 2,000 records, each with the same and one more piece of evidence anywhere in it.
void for_growing_records(
    const std::function<void(const Result&, const Evidence&, const Result&)>& test) {
    std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
    for (int trial = 0; trial < 250; ++trial) {
        Dossier dossier = about_two_tensors({});
        for (int step = 0; step < 8; ++step) {
            const Result before = conclude(dossier);
            const Evidence more = any_evidence(random);
            Record& record = dossier.evidence;
            record.insert(record.begin() + static_cast<Index>(random() % (record.size() + 1)),
                          more);
            test(before, more, conclude(dossier));
        }
    }
}

} // namespace

TEST_CASE("more evidence never turns a failure into anything else") {
    int failures = 0;
    for_growing_records([&](const Result& before, const Evidence& more, const Result& after) {
        if (before.status == Status::fail || more.kind == Kind::fault) {
            ++failures;
            CHECK(after.status == Status::fail);
        }
    });
    CHECK(failures > 500);
}

TEST_CASE("a run that was not asked about can add a failure, and change nothing else") {
    int further = 0;
    for_growing_records([&](const Result& before, const Evidence& more, const Result& after) {
        if (more.draw == Evidence::further && more.kind != Kind::fault) {
            ++further;
            CHECK(after.status == before.status);
        }
    });
    CHECK(further > 300);
}

TEST_CASE("a pass needs an agreement that nothing doubts on the same draw") {
    const auto on = [](Kind kind, int draw) {
        return Evidence{.kind = kind, .tensor = "y", .draw = draw};
    };
    CHECK(status_of({}) == Status::unsupported);
    CHECK(status_of({on(Kind::remark, 0)}) == Status::unsupported);
    CHECK(status_of({on(Kind::agreement, 0)}) == Status::pass);
    CHECK(status_of({on(Kind::agreement, 0), on(Kind::doubt, 0)}) == Status::inconclusive);
    CHECK(status_of({on(Kind::doubt, 0), on(Kind::agreement, 1)}) == Status::pass);
    CHECK(status_of({on(Kind::doubt, 0), on(Kind::agreement, Evidence::further)}) ==
          Status::inconclusive);
}

TEST_CASE("a pass names what was left out") {
    const Result result = conclude(about_two_tensors({{Kind::agreement, "y"},
                                                      {Kind::unsupported, "grad.x", "no backward"},
                                                      {Kind::omission, "", "a second run"}}));
    CHECK(result.status == Status::pass);
    CHECK(result.message.ends_with("not checked: grad.x (no backward); a second run"));
}
