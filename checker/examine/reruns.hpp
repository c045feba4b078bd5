#pragma once

#include "checker/examine/trial.hpp"

namespace gradcheck {

/// A device that has run a case once.
struct Sitting {
    Device& device;
    const Support& support;
    const Call& call;
    const Standard& standard;
    const Trial& trial;
    const Execution& first;
};

/// An omission, if the run stopped short of the call's order. `what` names the run.
Record refusal_of(const Execution& run, const Call& call, const std::string& what);

/// The same data again: on other strides and, if that gives other bits, as it was.
class Reruns {
  public:
    explicit Reruns(const Sitting& sitting) : sitting_(sitting) {}

    /// Whether none will give other bits, and so need the oracle. It may make the strided run.
    bool will_agree();

    /// After a failure, it only learns whether the results repeat.
    Record run(bool failed);

    /// As in Result.
    [[nodiscard]] std::optional<bool> repeatable() const { return repeatable_; }

  private:
    const Execution& on_strides();
    [[nodiscard]] std::vector<std::string> differences(const Execution& run) const;
    [[nodiscard]] Record judged(const Execution& run, const Call& call, Rule rule,
                                const std::string& context) const;

    const Sitting& sitting_;
    std::optional<Execution> on_strides_;
    std::optional<bool> repeatable_;
};

} // namespace gradcheck
