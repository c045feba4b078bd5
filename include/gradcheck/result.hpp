#pragma once

#include <gradcheck/policy.hpp>
#include <gradcheck/tensor.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck {

enum class Status : std::uint8_t { pass, fail, crash, inconclusive, unsupported, xfail, xpass };

std::string_view name(Status status);

enum class Oracle : std::uint8_t { precise, fd };

std::string_view name(Oracle oracle);

struct Element {
    Shape index;
    double got = 0;
    double want = 0;
    /// The most that |got - want| may be, the output's own rounding included.
    double budget = 0;
    /// Above 1, the error over `budget`. Up to 1, the same with the output's own rounding taken
    /// off both, so that a correctly rounded element uses none.
    double budget_used = 0;
    /// On a kink or a tie, any value this near to `want` is right. It is part of `budget`.
    double slack = 0;
};

/// Upper edges of the histogram's bins of `budget_used`. One more bin holds the rest.
inline constexpr std::array histogram_edges{0.0, 1e-3, 1e-2, 0.03, 0.1, 0.3,
                                            1.0, 3.0,  1e1,  1e2,  1e3};

/// Where the failures lie on a pair of axes, all other axes folded in. At most 32 by 32 cells.
struct HeatMap {
    int row_axis = -1; ///< -1 for a tensor of fewer than two axes: one row.
    int column_axis = 0;
    Index row_step = 1; ///< Indices to a cell.
    Index column_step = 1;
    Index rows = 0;
    Index columns = 0;
    std::vector<float> failing; ///< Row-major: the share of a cell's elements that fail.
};

/// What a failure looks like.
struct Finding {
    std::string kind; ///< A stable word, such as "constant_factor".
    std::string text; ///< The finding and its evidence, for a person.
};

struct TensorResult {
    std::string name;
    int order = 0;
    Status status = Status::pass;
    std::string oracle; ///< "precise", "shadow" or "fd"; in an older report also "estimated".
    /// The rule that failed it: "non_finite", "element", "bias", "noise", "exact_probe", "tie",
    /// "draw", "direction" (fd), "width", "wider_run", "memory", "strides" or "repeat".
    std::string rule;
    std::string message; ///< Why it is not a pass; or a remark on a pass.
    Precision precision;
    Shape shape;
    Index elements = 0;
    Index compared = 0;
    Index failed = 0;
    Index on_kink = 0; ///< Elements for which a range of values is right.
    /// Worst first; at most 8, and 1 for a pass. Empty if nothing was compared.
    std::vector<Element> worst;
    /// A relative error that would have been caught, even if only half of the rows had it. None if
    /// the true tensor is zero.
    std::optional<double> sensitivity;
    double max_ulps = 0;     ///< The largest error, in ulps of the true value.
    double rms_relative = 0; ///< rms(got - want) / rms(want).
    /// rms((got - want) / sigma), with sigma the deviation that the error model predicts for a
    /// serial implementation, the output's rounding included.
    double rms_sigma = 0;
    /// Of the sums that the tensor depends on, which a kernel may reorder: the most terms in one,
    /// and the fewest that one reduction yields (0 on repetitive data). With no sum, both are 0.
    Index longest_sum = 0;
    Index fewest_sums = 0;
    std::array<Index, histogram_edges.size() + 1> histogram{};
    std::vector<HeatMap> heat_maps; ///< For a failing tensor.
    std::vector<Finding> diagnosis;
    /// The elements in which an error of 25% would have failed. None in a report that predates it.
    std::optional<Index> sharp;
    std::optional<DType> dtype; ///< None in a report that predates it: the result's own.
    /// Under the shadow oracle, the strictest tier at which it passed. `precision` has the limit.
    std::optional<Tier> tier_needed;
};

/// The verdict on one case, device and dtype.
struct Result {
    std::string case_id;
    std::string op;
    std::string device;
    std::optional<DType> dtype; ///< None for an expected error.
    Status status = Status::pass;
    std::string message; ///< One line for a person.
    std::string output;  ///< After a crash, the tail of what the kernel printed.
    /// The oracle disagreed with the op's definition: a fault of the checker, not of the kernel.
    bool checker_error = false;
    /// Whether a second run gave the same bits. None if there was no second run.
    std::optional<bool> repeatable;
    std::vector<TensorResult> tensors;

    // The runner fills these in.
    std::string rerun;
    std::string description;
    std::vector<std::string> tags;
    std::string spec; ///< The case as JSON text, with large given tensors elided.
    double seconds = 0;

    /// What was left out, beside any unsupported tensors: an output, or a run that was refused.
    std::vector<std::string> not_checked;
};

/// Whether the result makes a run exit with 1. Under `strict`, so does any tensor that is
/// inconclusive or unsupported, except an output under the fd oracle.
bool fails_run(const Result& result, bool strict);

} // namespace gradcheck
