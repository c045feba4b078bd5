// Selections, saved reports and baselines, on records that are written out here.

#include "base/core/random.hpp"
#include "reports/baseline.hpp"
#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/wording.hpp"

#include <gradcheck/report.hpp>

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <functional>

using namespace gradcheck;
using namespace gradcheck::reports;

namespace {

Result passing(const std::string& id = "suite/case") {
    const auto tensor = [](const char* name, int order) {
        return TensorResult{.name = name,
                            .order = order,
                            .oracle = "precise",
                            .shape = {100},
                            .elements = 100,
                            .compared = 100,
                            .worst = {{{7}, 0.5, 0.5, 1e-7, 0.1}},
                            .sensitivity = 1e-6,
                            .max_ulps = 1,
                            .rms_relative = 4e-8,
                            .rms_sigma = 0.3};
    };
    return {.case_id = id,
            .op = "tanh",
            .device = "cpu",
            .dtype = DType::fp32,
            .tensors = {tensor("y", 0), tensor("grad.x", 1)},
            .tags = {"quick"}};
}

/// Every field of every record is set.
Report full_report() {
    Result failing = passing("a/\"quoted\" é");
    failing.status = Status::fail;
    failing.message = "message";
    failing.output = "line\nline";
    failing.repeatable = false;
    failing.rerun = "gradcheck run a.json";
    failing.description = "described";
    failing.spec = R"({"seed":18446744073709551615})";
    TensorResult& tensor = failing.tensors[1];
    tensor.status = Status::fail;
    tensor.rule = "non_finite";
    tensor.failed = 2;
    tensor.on_kink = tensor.longest_sum = tensor.fewest_sums = 3;
    tensor.worst = {{{1}, NAN, -HUGE_VAL, 0, HUGE_VAL}, {{2}, 5e-324, 0.1, 1e-9, 1e8}};
    tensor.precision = {.tier = Tier::split, .tolerance = Tolerance{1e-3, 0, 2}};
    tensor.heat_maps = {{.rows = 1, .columns = 2, .failing = {0, 1.0F / 3}}};
    tensor.diagnosis = {{"constant_factor", "every element is 2 times too large"}};
    return {.runs = {{.version = "1",
                      .devices = {{"cpu", "cpu", "Eigen"}},
                      .selection = {{"a*"}, {"b"}, {"c"}, {DType::bf16}, 1},
                      .seed = ~0ULL,
                      .oracle = Oracle::fd,
                      .policy = R"({"kind":"policy"})",
                      .shard = Shard{2, 3},
                      .positions = {4, 9}}},
            .incomplete = "interrupted",
            .baseline =
                Comparison{"old.json", 1, {{Change::Kind::lost, "x", "op", "cpu", {}, "m"}}},
            .results = {passing(), failing}};
}

using Edit = std::function<void(Result&)>;

/// The kinds of change from `passing()` after one edit to `passing()` after another.
std::string changes(const Edit& old_edit, const Edit& new_edit) {
    const auto report_after = [](const Edit& edit) {
        Result result = passing();
        edit(result);
        return Report{.results = {result}};
    };
    const Report before = report_after(old_edit);
    const Report after = report_after(new_edit);
    std::string kinds;
    for (const Change& change : compare(before, "old", after, LeftOut::is_lost).changes) {
        kinds += (kinds.empty() ? "" : " ") + std::string(name(change.kind));
    }
    return kinds;
}

void unchanged(Result&) {}

Edit becomes(Status status) {
    return [=](Result& result) {
        result.status = status;
        if (status == Status::crash || status == Status::unsupported) {
            result.tensors.clear();
        } else if (status != Status::xpass) {
            result.tensors[1].status = status == Status::xfail ? Status::fail : status;
        }
    };
}

Edit under(const Precision& precision) {
    return [=](Result& result) { result.tensors[1].precision = precision; };
}

} // namespace

TEST_CASE("only * and ? are special in a filter") {
    CHECK(glob_matches("conv/*", "conv/a/b"));
    CHECK(glob_matches("*[k=[1,2]]", "a[k=[1,2]]"));
    CHECK(glob_matches("caf?", "café"));
    CHECK(glob_matches("a\\b**", "a\\b"));
    CHECK(glob_matches("*a*b", "*aab"));
    CHECK_FALSE(glob_matches("conv", "conv/a"));
    CHECK_FALSE(glob_matches("[ab]", "a"));
    CHECK_FALSE(glob_matches("a?", "a"));
    CHECK_FALSE(glob_matches("*a*a*a*a*a*a*a*a*a*a*a*b", std::string(5000, 'a')));
}

TEST_CASE("text that would steer a terminal is spelled out") {
    CHECK(printable("a\x1b[2J\n\xc2\x9b\xe2\x80\xae é") == "a\\x1b[2J\\x0a\\u009b\\u202e é");
    CHECK(printable("bad \xff") == "bad \xef\xbf\xbd");
    CHECK(shell_word("it's $(x)") == "'it'\\''s $(x)'");
}

TEST_CASE("a report is the same in every format after it is saved and read") {
    const Report report = full_report();
    const Report read = parse_report(json_report(report), "file");
    for (const auto render : {json_report, html_report, junit_report, markdown_report}) {
        CHECK(render(read) == render(report));
    }
    CHECK(read.runs[0].seed == ~0ULL);
    CHECK(std::isnan(read.results[1].tensors[1].worst[0].got));
    CHECK(read.results[1].tensors[1].worst[1].got == 5e-324);
    CHECK(read.results[1].tensors[1].precision == report.results[1].tensors[1].precision);
}

TEST_CASE("any numbers and any text survive being saved and read") {
    Index draws = 0;
    const auto bits = [&] { return random_bits(3, draws++); };
    const auto number = [&] {
        constexpr std::array special{0.0, -0.0, 5e-324, 1.0, HUGE_VAL, -HUGE_VAL, double{NAN}};
        return bits() % 3 == 0 ? special.at(bits() % special.size())
                               : std::bit_cast<double>(bits());
    };
    const auto text = [&] {
        constexpr std::array pieces{"\"",  "\\", "\n", "\x1b", "</script>",
                                    "]]>", "é",  "𝛁",  "[{",   "nan"};
        std::string joined(bits() % 2, '\0');
        for (auto count = bits() % 5; count > 0; --count) {
            joined += pieces.at(bits() % pieces.size());
        }
        return joined;
    };
    const auto same = [](double a, double b) {
        return (std::isnan(a) && std::isnan(b)) ||
               std::bit_cast<Index>(a) == std::bit_cast<Index>(b);
    };
    for (int trial = 0; trial < 100; ++trial) {
        Report report = full_report();
        report.runs[0].seed = bits();
        Result result = report.results[1];
        result.status = statuses.at(bits() % statuses.size());
        TensorResult& tensor = result.tensors[1];
        for (std::string* field : {&result.case_id, &result.device, &result.message, &result.output,
                                   &tensor.name, &tensor.diagnosis[0].text, &report.incomplete}) {
            *field = text();
        }
        for (double* field :
             {&tensor.worst[0].got, &tensor.worst[1].want, &tensor.worst[0].budget_used,
              &*tensor.sensitivity, &tensor.rms_sigma}) {
            *field = number();
        }
        report.results = {passing(), result};
        const Report read = parse_report(json_report(report), "file");
        for (const auto render : {json_report, html_report, junit_report, markdown_report}) {
            CHECK(render(read) == render(report));
        }
        CHECK(read.results[1].case_id == result.case_id);
        CHECK(same(read.results[1].tensors[1].worst[0].got, tensor.worst[0].got));
    }
}

TEST_CASE("a diagnosis is in every format") {
    const Report report = full_report();
    for (const std::string& text :
         {json_report(report), html_report(report), junit_report(report), markdown_report(report),
          terminal_report(report), to_text(report.results[1])}) {
        CHECK(text.find("every element is 2 times too large") != std::string::npos);
    }
    CHECK(to_text(passing()).find("sensitivity 1e-06") != std::string::npos);
}

TEST_CASE("the library's reports are those of a run with its options") {
    const std::array results{passing("a"), passing("b")};
    const CheckOptions options{.order = 1, .seed = 7, .policy = tier_policy(Tier::eager)};
    const Report read = parse_report(to_json(results, options), "file");
    CHECK(verdict(read).headline == "all 2 results pass");
    CHECK(read.runs.at(0).seed == 7);
    CHECK(read.runs[0].selection.order == 1);
    CHECK(read.runs[0].devices.size() == 1);
    CHECK(read.runs[0].policy.find("eager") != std::string::npos);
    CHECK(to_html(results, options) == html_report(read));
}

TEST_CASE("a damaged report is refused or drawn, and never crashes") {
    const std::string whole = json_report(full_report());
    for (std::size_t size = 0; size + 2 < whole.size(); size += 37) {
        CHECK_THROWS_AS(parse_report(whole.substr(0, size), "file"), Error);
    }
    int refused = 0;
    for (Index trial = 0; trial < 400; ++trial) {
        std::string text = whole;
        text[random_bits(1, trial) % text.size()] = "0189-.e\"[]{},x"[random_bits(2, trial) % 14];
        try {
            const Report read = parse_report(text, "file");
            CHECK_FALSE((html_report(read).empty() || terminal_report(read).empty()));
        } catch (const Error&) {
            ++refused;
        }
    }
    CHECK(refused > 100);
}

TEST_CASE("an error of the checker is no verdict on the kernel") {
    Result result = passing();
    result.status = Status::inconclusive;
    result.checker_error = true;
    const Report report{.results = {result}};
    CHECK(verdict(report).kind == Verdict::Kind::unusable);
    CHECK(terminal_report(report).find("CHECKER ERROR suite/case") != std::string::npos);
    CHECK_THROWS_AS(require_comparable(report, "file"), Error);
}

TEST_CASE("the gate tells each change of status") {
    using enum Status;
    CHECK(changes(unchanged, unchanged).empty());
    for (const Status status : {fail, crash, xfail}) {
        CHECK(changes(unchanged, becomes(status)) == "broken");
        CHECK(changes(becomes(status), becomes(status)).empty());
        CHECK(changes(becomes(status), unchanged).starts_with("fixed"));
        CHECK(changes(becomes(status), becomes(unsupported)) == "lost");
    }
    for (const Status status : {inconclusive, unsupported}) {
        CHECK(changes(unchanged, becomes(status)) == "lost");
        CHECK(changes(becomes(status), becomes(status)).empty());
        CHECK(changes(becomes(status), unchanged) == "added");
    }
    CHECK(changes(becomes(xfail), becomes(xpass)) == "fixed");
    CHECK(changes(becomes(inconclusive), becomes(unsupported)) == "lost"); // y had passed.
}

TEST_CASE("the gate sees one tensor go unchecked or wrong, though the status stays") {
    CHECK(changes(unchanged, [](Result& it) { it.tensors[1].status = Status::unsupported; }) ==
          "lost");
    CHECK(changes(unchanged, [](Result& it) { it.tensors.pop_back(); }) == "lost");
    CHECK(changes(unchanged, [](Result& it) { it.tensors[1].oracle = "fd"; }) == "lost");
    CHECK(changes(becomes(Status::xfail), [](Result& it) {
              becomes(Status::xfail)(it);
              it.tensors[0].status = Status::fail;
          }) == "broken");
}

TEST_CASE("every way of loosening a policy trips the gate, and tightening does not") {
    for (const Precision& looser : {Precision{.tier = Tier::eager},
                                    {.accumulator = DType::bf16},
                                    {.truncate_every = 16},
                                    {.operand_bits = 11},
                                    {.flush_inputs = true},
                                    {.library_error = 9},
                                    {.exact_probes = false},
                                    {.tolerance = Tolerance{.atol = 1e-3}}}) {
        CHECK(changes(unchanged, under(looser)) == "lost");
        CHECK(changes(under(looser), unchanged).empty());
    }
    CHECK(changes(under({.flush_to_zero = false}), unchanged) == "lost");
    CHECK(changes(under({.tolerance = Tolerance{.rtol = 1e-5}}),
                  under({.tolerance = Tolerance{.rtol = 1e-4}})) == "lost");
}

TEST_CASE("a worse sensitivity trips the gate only if the case asks for other data") {
    const auto with = [](double sensitivity, const char* spec) -> Edit {
        return [=](Result& result) {
            result.tensors[1].sensitivity = sensitivity;
            result.spec = spec;
        };
    };
    const char* drawn = R"({"inputs": {"x": {"shape": [100]}}})";
    const char* reseeded = R"({"seed":3,"inputs":{"x":{"shape":[100]}}})";
    const char* shifted = R"({"inputs": {"x": {"shape": [100], "uniform": [4, 5]}}})";
    const char* given = R"j({"inputs": {"x": {"shape": [100], "values": "(100 values)"}}})j";
    CHECK(changes(with(1e-6, drawn), with(1e-2, reseeded)).empty());
    CHECK(changes(with(1e-6, drawn), with(1e-4, shifted)).empty());
    CHECK(changes(with(1e-6, drawn), with(1e-2, shifted)) == "lost");
    CHECK(changes(with(1e-2, drawn), with(0.5, shifted)) == "lost");
    CHECK(changes(with(0.5, drawn), with(500, shifted)).empty());
    CHECK(changes(with(1e-6, given), with(1e-2, given)) == "lost");
}
