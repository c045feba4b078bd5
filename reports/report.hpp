#pragma once

#include "reports/results.hpp"
#include "reports/selection.hpp"

#include <gradcheck/result.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

/// A report holds all that any format shows, so every format can be drawn from a saved one.
namespace gradcheck::reports {

inline constexpr int format_version = 1;

/// The names under which recorded values and expected errors are reported.
inline constexpr std::string_view recorded_device = "recorded";
inline constexpr std::string_view reference_device = "reference";

inline constexpr std::array statuses{Status::pass,         Status::fail,        Status::crash,
                                     Status::inconclusive, Status::unsupported, Status::xfail,
                                     Status::xpass};

struct DeviceRecord {
    std::string name;
    std::string argument; ///< What `--device` was given.
    std::string description;
};

/// How a run was made. Nothing here depends on `--jobs` but the time.
struct Run {
    std::string version;
    std::vector<std::string> specs;
    std::vector<DeviceRecord> devices;
    Selection selection;
    std::uint64_t seed = 0;
    Oracle oracle = Oracle::precise;
    std::string policy; ///< `--policy` as a policy file's JSON; empty if there was none.
    bool strict = false;
    /// A hash of the selected cases before sharding, and the number of their results.
    std::string digest;
    Index planned = 0;
    std::optional<Shard> shard;
    /// In a shard: where each result stands among those of the whole run.
    std::vector<Index> positions;
    double seconds = 0;
};

/// One way in which a result differs from the baseline's.
struct Change {
    /// The first three trip the gate.
    enum class Kind : std::uint8_t { broken, lost, worse, fixed, better, added };
    Kind kind = Kind::broken;
    std::string case_id;
    std::string op;
    std::string device;
    std::optional<DType> dtype;
    std::string message;

    [[nodiscard]] bool trips() const { return kind <= Kind::worse; }
};

inline constexpr std::array change_kinds{Change::Kind::broken, Change::Kind::lost,
                                         Change::Kind::worse,  Change::Kind::fixed,
                                         Change::Kind::better, Change::Kind::added};

std::string_view name(Change::Kind kind);

/// "no longer checked".
std::string_view heading(Change::Kind kind);

struct Comparison {
    std::string file;            ///< The baseline's.
    Index compared = 0;          ///< Results that both reports have.
    std::vector<Change> changes; ///< By kind, then by case.

    [[nodiscard]] Index count(Change::Kind kind) const;
    [[nodiscard]] bool trips() const;
};

struct Report {
    std::vector<Run> runs;  ///< Several only if reports of different runs were merged.
    std::string incomplete; ///< Why results are missing; empty if none is.
    std::optional<Comparison> baseline;
    Results results;

    [[nodiscard]] bool strict() const;
};

inline std::optional<Shard> shard_of(const Report& report) {
    return report.runs.empty() ? std::nullopt : report.runs.front().shard;
}

/// What tells a report's results apart: the case, the device and the dtype.
using ResultKey = std::tuple<std::string, std::string, std::optional<DType>>;

/// Of a Result or a Change.
ResultKey key_of(const auto& record) { return {record.case_id, record.device, record.dtype}; }

/// What the exit status says, and why.
struct Verdict {
    enum class Kind : std::uint8_t { passed, failed, unusable };
    Kind kind = Kind::passed;
    std::string headline; ///< "3 of 274 results fail".
};

/// "passed", "failed", "unusable".
std::string_view name(Verdict::Kind kind);

Verdict verdict(const Report& report);

/// Why the report says nothing about the devices' kernels; none if it does, or is an empty shard.
std::optional<std::string> lack_of_verdict(const Report& report);

/// Whether the result belongs among the failures that a report shows first or last.
bool needs_attention(const Result& result, bool strict);

/// Whether the status is one of the two that say nothing about the kernel.
bool is_unchecked(Status status);

/// Whether the result is a pass although something went unchecked.
bool passes_in_part(const Result& result);

/// The `budget_used` of the worst element of any tensor.
double budget_used(const Result& result);

/// A count of results by status.
class Tally {
  public:
    Tally() = default;
    explicit Tally(const Results& results);

    void add(const Result& result);
    [[nodiscard]] Index operator[](Status status) const {
        return counts_.at(static_cast<std::size_t>(status));
    }
    [[nodiscard]] Index total() const;
    [[nodiscard]] Index partial_passes() const { return partial_passes_; }
    /// The most budget that a passing result used.
    [[nodiscard]] double passing_budget() const { return passing_budget_; }
    /// "2 fail, 12 pass", the worst status first.
    [[nodiscard]] std::string text() const;
    [[nodiscard]] Status worst() const;

  private:
    std::array<Index, statuses.size()> counts_{};
    Index partial_passes_ = 0;
    double passing_budget_ = 0;
};

} // namespace gradcheck::reports
