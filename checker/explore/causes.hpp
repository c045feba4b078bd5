#pragma once

#include "checker/explore/shrink.hpp"

namespace gradcheck::exploring {

/// The failures of one op on one device, one for each cause. Two failures have one cause if the
/// same tensor goes wrong in the same way, and one has every feature that the other needs.
class Causes {
  public:
    Causes(const Subject& subject, std::vector<DType> dtypes)
        : subject_(subject), dtypes_(std::move(dtypes)) {}

    /// `earlier` is a case with the same shapes and other attributes that ran before, or null.
    void add(const Case& spec, const Result& result, const Case* earlier);

    [[nodiscard]] bool empty() const { return causes_.empty(); }
    std::vector<Failure> failures() &&;

  private:
    struct Cause {
        Shrunk shrunk;
        Symptom::Kind kind = Symptom::Kind::none;
        std::set<std::string> tensors; ///< That fail on its account.
        std::set<DType> dtypes;        ///< In which it was seen.
    };

    static bool explains(const Cause& cause, const Symptom& symptom,
                         const std::set<std::string>& features);
    [[nodiscard]] std::optional<Failure> stale_state(const Case& earlier, const Case& spec) const;
    void try_other_dtypes(Cause& cause) const;

    const Subject& subject_;
    std::vector<DType> dtypes_;
    std::vector<Cause> causes_;
    int stale_probes_ = 0;
    int shrinks_ = 0;
};

} // namespace gradcheck::exploring
