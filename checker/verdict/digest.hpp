#pragma once

#include "checker/verdict/acceptable.hpp"

#include <gradcheck/result.hpp>

// What the rules take from one look at each part of a tensor, while its bounds are in cache. For a
// tensor that is plainly right they need no more, so its bounds are never held whole.

namespace gradcheck {

struct Part;

/// For the element rule: the sums and extremes of the errors.
struct Tally {
    struct Offender {
        double used = 0;
        Index position = 0;

        bool operator<(const Offender& other) const {
            return used > other.used || (used == other.used && position < other.position);
        }
    };

    double error_squares = 0;
    double value_squares = 0;
    double sigma_squares = 0;
    double measured = 0; ///< Elements in those sums.
    double kinks = 0;
    double unbounded = 0;
    double max_ulps = 0;
    std::array<Index, histogram_edges.size()> above{};
    std::vector<Offender> worst;
    std::vector<Index> mismatches; ///< Of another kind than their truth, and not ranked.

    static Tally of(const Part& part, const Tensor& got);
    void add(const Tally& other);
};

/// For the power rule: how sharp the bounds are.
struct Survey {
    /// Of a row's elements that can show a relative error at all.
    struct Row {
        double resolution = -1; ///< The largest size over what may hide in it; -1 if there is none.
        double peak = 0;        ///< The largest size.
        double reach = 0;       ///< The most that a result could be, in size, and pass.
    };
    /// One such element.
    struct Sample {
        double size;
        double hidden;
        double row_peak;
    };

    std::vector<Row> rows;
    std::vector<Sample> samples;
    Index sharp = 0;
    Index unbounded = 0;
    double widest = 0; ///< Of the finite radii.

    static Survey of(const Part& part);
    void add(const Survey& other);
};

/// For the bias rule: the sums of each row's regression.
struct RowSums {
    std::vector<double> weights;
    std::vector<double> errors;
    bool has_budgets = false; ///< Statistical ones, not all zero.

    static RowSums of(const Part& part, const Tensor& got);
    void add(const RowSums& other);
};

struct Digest {
    Tally tally;
    Survey survey;
    RowSums sums;

    void add(const Digest& other) {
        tally.add(other.tally);
        survey.add(other.survey);
        sums.add(other.sums);
    }
};

/// Empty if the tensor has no bounds. `sums` is empty too, unless it may `lean`.
Digest digest_of(const Acceptable& tensor, const Tensor& got, bool leans);

} // namespace gradcheck
