#pragma once

#include "checker/oracle/differences/differences.hpp"
#include "checker/run/execute.hpp"
#include "checker/trial.hpp"

#include <map>

namespace gradcheck {

/// The draws of one case in one dtype, made when a device first needs them.
class Trials {
  public:
    Trials(const Case& spec, Call call, std::uint64_t seed, bool confirms = true)
        : spec_(&spec), call_(std::move(call)), seed_(seed), confirms_(confirms) {}

    Trial& operator[](int attempt) {
        Trial& trial = trials_.try_emplace(attempt, *spec_, call_, seed_, attempt).first->second;
        if (!confirms_) {
            trial.trust_oracle();
        }
        return trial;
    }

    /// Frees all but the first.
    void forget_redraws() { trials_.erase(trials_.upper_bound(0), trials_.end()); }

    [[nodiscard]] const Case& spec() const { return *spec_; }
    [[nodiscard]] const Call& call() const { return call_; }

    /// Those that will be held to the same oracle after the present one.
    Index devices_to_come = 0;

  private:
    const Case* spec_;
    Call call_;
    std::uint64_t seed_;
    bool confirms_;
    std::map<int, Trial> trials_;
};

/// Judges tensors for which the precise oracle is not wanted, or has no definition.
using Judge = std::function<decltype(judge_by_fd)>;

/// `check` of an op that only the device knows, with another judge than finite differences.
Result check_with(const Case& spec, DType dtype, Device& device, const CheckOptions& options,
                  const Judge& judge);

/// `check` without confirming the oracle at 50 digits, which is most of the cost of a failure. For
/// steps of a search whose outcome is confirmed, and for faults that are known to be there.
std::vector<Result> check_unconfirmed(const Case& spec, DType dtype,
                                      std::span<Device* const> devices,
                                      const CheckOptions& options);

/// Runs one device on a case, as often as the verdict rules need, and fills in the result's
/// `tensors` and `repeatable`. Throws Crash and OracleFault.
void examine(Device& device, Trials& trials, const CheckOptions& options, Result& result,
             const Judge& judge = judge_by_fd);

} // namespace gradcheck
