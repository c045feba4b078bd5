#pragma once

#include "checker/oracle/precise/confirm.hpp"

#include <gradcheck/check.hpp>

#include <optional>

namespace gradcheck {

/// How one device is held to the oracle.
struct Standard {
    std::vector<Precision> precisions; ///< By order.
    bool fused = false;                ///< It runs a graph as one kernel.
};

/// The precision in force for each order: the case's tolerance, then `policy`, then `declared`. A
/// graph that runs node by node gets the loosest of its nodes'.
Standard standard_for(const Case& spec, const Call& call, const Policy& policy,
                      const Policy& declared, bool fused);

/// The call, asking for no derivative above `order`.
Call up_to_order(Call call, int order);

/// One draw of a case's data, with the oracle that every device shares.
class Trial {
  public:
    Trial(const Case& spec, const Call& call, std::uint64_t seed, int attempt);

    [[nodiscard]] const Data& data() const { return data_; }

    /// Called when the tensors of one order have their verdicts. It may free the oracle's values.
    using AfterPass =
        std::function<void(PreciseOracle&, int order, std::span<const TensorResult> verdicts)>;

    /// One verdict for each tensor in `got`, up to `order`, by every rule that needs no further
    /// run. Throws OracleFault.
    std::vector<TensorResult> judge(const Frame& got, int order, const Standard& standard,
                                    const AfterPass& after_pass = {});

    /// The oracle for these results, which matter only if the device draws. Null if they do not
    /// show what it drew. It is valid until the next call.
    PreciseOracle* oracle_for(const Frame& got);

    /// Nothing is confirmed at 50 digits from now on.
    void trust_oracle() {
        confirmed_order_ = call_.order;
        confirmation_.whole = true;
    }

  private:
    TensorResult judge_tensor(PreciseOracle& oracle, const Truth& truth, const Tensor& got,
                              const Standard& standard) const;

    const Case* spec_;
    Call call_;
    Data data_;
    std::optional<PreciseOracle> oracle_;
    std::vector<Drawn> draws_;
    int confirmed_order_ = -1;
    Confirmation confirmation_;
};

} // namespace gradcheck
