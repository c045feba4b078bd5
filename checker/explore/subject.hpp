#pragma once

#include "checker/checking.hpp"
#include "checker/explore/generator.hpp"

#include <gradcheck/explore.hpp>

namespace gradcheck::exploring {

/// A device under examination. The cases here are complete: each has one dtype, and its own order,
/// seed and policy.
struct Subject {
    Device& device;
    Oracle oracle = Oracle::precise;
    std::function<bool()> interrupted;

    enum class Care : std::uint8_t { unconfirmed, confirmed, diagnosed };

    [[nodiscard]] Result check(const Case& spec, Care care = Care::confirmed) const;
    /// A device that crashes when asked takes the case, so that its check reports the crash.
    [[nodiscard]] bool takes(const Case& spec) const { return call_taken(spec).has_value(); }
    /// The same, as the call with its outputs.
    [[nodiscard]] std::optional<Call> call_taken(const Case& spec) const;
    [[nodiscard]] bool is_interrupted() const { return interrupted && interrupted(); }
};

/// The case with the options' order and policy as its own, and no known failures.
Case completed(Case spec, DType dtype, const CheckOptions& options);

/// How a check failed, as far as telling causes apart needs it.
struct Symptom {
    enum class Kind : std::uint8_t { none, wrong, non_finite, strides, crash, checker_error };
    Kind kind = Kind::none;
    std::string tensor; ///< The first that failed.
    int order = 2;
    double severity = 0; ///< Its worst error over the budget; 0 if no one element is to blame.

    explicit operator bool() const { return kind != Kind::none; }
};

Symptom symptom_of(const Result& result);

/// Adds a finding to the first failing tensor; after a crash, to the message.
void add_finding(Result& result, const Finding& finding);

/// Whether the finding is of a kind that only further cases can give.
bool is_from_shrinking(const Finding& finding);

Exploration explore(const Source& source, const Subject& subject, const ExploreOptions& options);

} // namespace gradcheck::exploring
