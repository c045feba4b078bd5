#pragma once

#include <gradcheck/dtype.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck {

/// What a kernel may round to storage precision. Each tier includes those before it.
enum class Tier : std::uint8_t {
    strict, ///< The output only.
    saved,  ///< Values kept for a later pass or stage.
    eager,  ///< The result of every elementary operation.
    split,  ///< Up to 32 partial sums.
};

std::string_view name(Tier tier);
std::optional<Tier> parse_tier(std::string_view text);

/// What is right exactly on a kink or a tie.
enum class Kinks : std::uint8_t {
    either,       ///< Each side's derivative, and what lies between.
    as_reference, ///< Only the reference's own convention.
};

std::string_view name(Kinks kinks);

/// The GPU whose tensor cores may take a kernel's matrix products.
enum class TensorCores : std::uint8_t {
    none,
    v100,
    a100,
    ada,
    h100,
    b200,
    any_gpu, ///< In each dtype, the one that loses most.
};

std::string_view name(TensorCores cores);

/// A plain tolerance in place of the derived budget:
/// |got - want| <= atol + rtol |want| + ulp * ulp(want).
struct Tolerance {
    double atol = 0;
    double rtol = 0;
    double ulp = 0;

    bool operator==(const Tolerance&) const = default;
};

/// How a kernel is taken to compute, for one op, dtype and order.
struct Precision {
    Tier tier = Tier::saved;
    /// fp64 for fp64 and fp32 otherwise, unless a policy says so.
    DType accumulator = DType::fp32;
    /// In every sum, the accumulator truncates once in this many terms. 0: it rounds.
    int truncate_every = 0;
    /// Significand bits that a matrix product keeps of its operands (11 for TF32). 0: all.
    int operand_bits = 0;
    /// Subnormal results may become zero. True except in fp16, unless a policy says so.
    bool flush_to_zero = true;
    /// Subnormal inputs may be read as zero.
    bool flush_inputs = false;
    /// The error of exp, log, tanh and the like, in unit roundoffs of the accumulator.
    double library_error = 8;
    /// False for algorithms that are inexact on integers, such as Winograd's or an FFT.
    bool exact_probes = true;
    std::optional<Tolerance> tolerance;
    Overflow fp8_overflow = Overflow::either;
    Kinks kinks = Kinks::either;
    TensorCores tensor_cores = TensorCores::none;
    /// tanh, log, sin and cos may be a GPU's approximate instructions.
    bool fast_math = false;

    bool operator==(const Precision&) const = default;
};

/// Sets some of a Precision's fields for the calls that it selects. An empty list selects all.
struct PolicyRule {
    std::vector<DType> dtypes;
    std::vector<std::string> ops;
    std::vector<int> orders;

    std::optional<Tier> tier;
    std::optional<DType> accumulator;
    std::optional<int> truncate_every;
    std::optional<int> operand_bits;
    std::optional<bool> flush_to_zero;
    std::optional<bool> flush_inputs;
    std::optional<double> library_error;
    std::optional<bool> exact_probes;
    std::optional<Tolerance> tolerance;
    std::optional<Overflow> fp8_overflow;
    std::optional<Kinks> kinks;
    std::optional<TensorCores> tensor_cores;
    std::optional<bool> fast_math;
};

struct Policy {
    std::string name;
    std::vector<PolicyRule> rules;
};

/// The policy that sets this tier everywhere.
Policy tier_policy(Tier tier);

/// The rules of all, in order, so that the first to set a field decides it.
Policy combined(std::span<const Policy> policies);

/// Each field comes from the first selecting rule that sets it, `policies` taken in order. A plain
/// tolerance counts only if no earlier rule set a tier.
Precision precision_for(std::span<const Policy> policies, std::string_view op, DType dtype,
                        int order);

} // namespace gradcheck
