#pragma once

#include <gradcheck/check.hpp>

#include <span>

namespace gradcheck::mutating {

/// A planted fault that some case exposes.
struct Verdict {
    std::string kind;
    std::string text;
    /// The id of the suite's case that catches it. Empty for a gap.
    std::string caught_by;
    /// For a gap: the position of a case that catches it among the audit's `remedies`.
    std::size_t remedy = 0;
};

struct Audit {
    std::vector<Verdict> verdicts;
    std::vector<Case> remedies;
};

/// The op that the case is about, or an unnamed graph's ops, as in "linear+relu". Cases with the
/// same one are audited together.
std::string topic_of(const Case& spec);

/// Plants each fault in turn, and runs the cases on it. A fault that they miss is a gap if a
/// generated case catches it; if none does, it cannot exist for this op, and is left out.
/// The cases have one topic, and an op that the cpu device runs or that `keeper` has a reference
/// for. Throws Error if it has none.
Audit audit(std::span<const Case> cases, const std::vector<DType>& dtypes,
            const CheckOptions& options, Device* keeper = nullptr);

} // namespace gradcheck::mutating
