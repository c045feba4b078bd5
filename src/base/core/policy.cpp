#include "base/core/dtype_table.hpp"
#include "base/core/gpus.hpp"
#include "base/core/text.hpp"

#include <gradcheck/policy.hpp>

#include <algorithm>

namespace gradcheck {
namespace {

constexpr std::array<std::string_view, 4> names_of_tiers{"strict", "saved", "eager", "split"};

template <class List, class Item> bool selects(const List& list, const Item& item) {
    return list.empty() || std::find(list.begin(), list.end(), item) != list.end();
}

void apply(const PolicyRule& rule, Precision& precision) {
    if (rule.tier || rule.tolerance) {
        precision.tolerance = rule.tolerance;
    }
    precision.tier = rule.tier.value_or(precision.tier);
    precision.accumulator = rule.accumulator.value_or(precision.accumulator);
    precision.truncate_every = rule.truncate_every.value_or(precision.truncate_every);
    precision.operand_bits = rule.operand_bits.value_or(precision.operand_bits);
    precision.flush_to_zero = rule.flush_to_zero.value_or(precision.flush_to_zero);
    precision.flush_inputs = rule.flush_inputs.value_or(precision.flush_inputs);
    precision.library_error = rule.library_error.value_or(precision.library_error);
    precision.fp8_overflow = rule.fp8_overflow.value_or(precision.fp8_overflow);
    precision.kinks = rule.kinks.value_or(precision.kinks);
    precision.tensor_cores = rule.tensor_cores.value_or(precision.tensor_cores);
    precision.fast_math = rule.fast_math.value_or(precision.fast_math);
    precision.exact_probes = rule.exact_probes.value_or(precision.exact_probes);
}

} // namespace

std::string_view name(Tier tier) { return names_of_tiers.at(static_cast<std::size_t>(tier)); }

std::string_view name(Kinks kinks) { return kinks == Kinks::either ? "either" : "as_reference"; }

std::string_view name(TensorCores cores) {
    return cores == TensorCores::none ? "none" : gpu_with(cores).name;
}

std::optional<Tier> parse_tier(std::string_view text) {
    const auto* const found =
        std::find(names_of_tiers.begin(), names_of_tiers.end(), lower_case(text));
    if (found == names_of_tiers.end()) {
        return std::nullopt;
    }
    return static_cast<Tier>(found - names_of_tiers.begin());
}

Policy tier_policy(Tier tier) { return {std::string(name(tier)), {{.tier = tier}}}; }

Policy combined(std::span<const Policy> policies) {
    Policy all;
    for (const Policy& policy : policies) {
        all.name += (all.name.empty() || policy.name.empty() ? "" : " + ") + policy.name;
        all.rules.insert(all.rules.end(), policy.rules.begin(), policy.rules.end());
    }
    return all;
}

Precision precision_for(std::span<const Policy> policies, std::string_view op, DType dtype,
                        int order) {
    Precision precision{.accumulator = dtype == DType::fp64 ? DType::fp64 : DType::fp32,
                        .flush_to_zero = has_wide_range(dtype)};
    // Last to first, so that earlier rules overwrite later ones.
    std::for_each(policies.rbegin(), policies.rend(), [&](const Policy& policy) {
        std::for_each(policy.rules.rbegin(), policy.rules.rend(), [&](const PolicyRule& rule) {
            if (selects(rule.dtypes, dtype) && selects(rule.ops, op) &&
                selects(rule.orders, order)) {
                apply(rule, precision);
            }
        });
    });
    return precision;
}

} // namespace gradcheck
