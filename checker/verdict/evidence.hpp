#pragma once

#include <gradcheck/result.hpp>

namespace gradcheck {

enum class Rule : std::uint8_t {
    non_finite,
    element,
    bias,
    noise,
    exact_probe,
    tie,
    draw,
    direction,
    width,
    wider_run,
    memory,
    strides,
    repeat,
};

/// As TensorResult::rule has it.
std::string_view name(Rule rule);

inline bool failed_by(const TensorResult& result, Rule rule) { return result.rule == name(rule); }

// The figures of a TensorResult, in the groups in which rules find them.

struct Ranking {
    Index failed = 0;
    std::vector<Element> worst;
    decltype(TensorResult::histogram) histogram{};
    std::vector<HeatMap> heat_maps;
};

struct Accuracy {
    Index compared = 0;
    Index on_kink = 0;
    double max_ulps = 0;
    double rms_relative = 0;
    double rms_sigma = 0;
};

struct Power {
    std::optional<double> sensitivity;
    Index sharp = 0;
};

struct Sums {
    Index longest = 0;
    Index fewest = 0;
    bool exact_on_signs = true; ///< Whether exact probes can apply.
};

/// One thing that was learnt about a tensor or, if it names none, about the whole check.
struct Evidence {
    enum class Kind : std::uint8_t {
        agreement,   ///< What was compared is acceptable.
        doubt,       ///< But that is too little to go by.
        fault,       ///< Something is not acceptable.
        unsupported, ///< The device or the oracle does not do this.
        omission,    ///< This was left out. The message names it.
        remark,      ///< Figures, words or a finding, with no bearing on the status.
        crash,
        checker_error,
    };
    /// In place of a draw: a run on data, or with a layout, that was not asked about.
    static constexpr int further = -1;

    Kind kind = Kind::remark;
    std::string tensor;
    std::string message;
    Rule rule = Rule::element; ///< Of a fault.
    int draw = 0;              ///< Which draw of the data that was asked about.
    std::optional<Ranking> ranking;
    std::optional<Accuracy> accuracy;
    std::optional<Power> power;
    std::optional<Sums> sums;
    std::optional<Precision> precision; ///< If the oracle did not use the one that was asked for.
    std::optional<Tier> tier_needed;
    std::optional<Finding> finding;
    std::string output; ///< Of a crash.
};

using Record = std::vector<Evidence>;

void append(Record& record, Record more);

/// Of the tensor, or of any if none is named.
bool has_fault(const Record& record, std::string_view tensor = {});

/// An omission for each tensor with elements that were neither right nor wrong.
Record undecided_elements(const Record& record);

/// Of a run that was not asked about, what went wrong or was refused: each after `context`. The
/// faults take `rule`, if there is one.
Record from_further_run(Record found, const std::string& context,
                        std::optional<Rule> rule = std::nullopt);

} // namespace gradcheck
