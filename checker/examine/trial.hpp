#pragma once

#include "checker/oracle/oracle.hpp"
#include "checker/run/execute.hpp"
#include "checker/verdict/evidence.hpp"

#include <map>

namespace gradcheck {

/// Those that the call's mode obtains in its own way. Its other results only lead up to them.
std::vector<Slot> judged_slots(const Call& call);

/// One draw of a case's data, with the oracle that every device shares.
class Trial {
  public:
    Trial(const Case& spec, const Call& call, const MakeOracle& make_oracle, std::uint64_t seed,
          int draw);

    /// The same case and draw, for another call on other data.
    [[nodiscard]] Trial varied(const Call& call, Data data) const;

    [[nodiscard]] const Data& data() const { return data_; }
    [[nodiscard]] OracleInterface& oracle() const { return *oracle_; }

    /// A stream of random numbers for probing it, unrelated to the data.
    [[nodiscard]] std::uint64_t stream() const { return stream_; }

    [[nodiscard]] Question question(const Call& call, const Standard& standard, Device* device,
                                    const Frame& run) const {
        return {*spec_, call, data_, standard, device, run, stream_};
    }

    /// What every rule that needs no further run says of `run`. Unless `keeps`, the oracle frees
    /// each pass that has no fault. Throws OracleFault and Crash.
    [[nodiscard]] Record judge(const Execution& run, const Call& call, const Standard& standard,
                               Device* device, bool keeps = true) const;

  private:
    Trial(const Trial& other, const Call& call, Data data);

    [[nodiscard]] Sums sums_of(const Acceptable& tensor, DType working) const;
    /// What the rules say of the `open` tensors of a pass, by one answer of the oracle.
    [[nodiscard]] Record apply(const Question& question, int order,
                               std::span<const Slot> open) const;
    /// The same, at a greater effort for as long as that could acquit a tensor.
    [[nodiscard]] Record judge_pass(Question question, int order, std::vector<Slot> open) const;
    /// The same, for each tensor at the strictest tier at which it has no fault.
    [[nodiscard]] Record judge_by_tiers(Question question, int order, std::vector<Slot> open) const;

    const Case* spec_;
    int draw_;
    std::uint64_t stream_;
    Data data_;
    MakeOracle make_oracle_;
    std::unique_ptr<OracleInterface> oracle_;
};

/// The draws of one case in one dtype, made when a device first needs them.
class Trials {
  public:
    Trials(const Case& spec, Call call, MakeOracle make_oracle, std::uint64_t seed)
        : spec_(&spec), call_(std::move(call)), make_oracle_(std::move(make_oracle)), seed_(seed) {}

    const Trial& operator[](int draw) {
        return trials_.try_emplace(draw, *spec_, call_, make_oracle_, seed_, draw).first->second;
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
    MakeOracle make_oracle_;
    std::uint64_t seed_;
    std::map<int, Trial> trials_;
};

} // namespace gradcheck
