#include "cli/run_flags.hpp"

#include "cli/rerun.hpp"
#include "reports/version.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace gradcheck::cli {
namespace {

/// Plain decimal digits only: no sign, no octal, no wrapping around.
template <class T> std::optional<T> whole_number(std::string_view text) {
    T number{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

reports::Shard parse_shard(std::string_view text) {
    const std::size_t slash = text.find('/');
    const auto index = whole_number<int>(text.substr(0, slash));
    const auto count =
        whole_number<int>(slash == std::string_view::npos ? "" : text.substr(slash + 1));
    if (!index || !count || *index < 1 || *index > *count) {
        throw Error(fmt::format("--shard {}: expected I/N with I from 1 to N, such as 2/4", text));
    }
    return {*index, *count};
}

} // namespace

std::vector<DType> parse_dtypes(const std::vector<std::string>& names) {
    std::vector<DType> dtypes;
    for (const std::string& text : names) {
        const auto dtype = parse_dtype(text);
        if (dtype && is_fp8(*dtype)) {
            throw Error(fmt::format("--dtype {}: nothing is computed in fp8; give it to tensors, "
                                    "with their 'dtype' or a case's 'output_dtypes'",
                                    text));
        }
        if (!dtype || !is_floating(*dtype)) {
            throw Error(fmt::format("--dtype {}: expected fp64, fp32, fp16 or bf16", text));
        }
        const auto place = std::lower_bound(dtypes.begin(), dtypes.end(), *dtype);
        if (place == dtypes.end() || *place != *dtype) {
            dtypes.insert(place, *dtype);
        }
    }
    return dtypes;
}

CheckOptions check_options(const RunOptions& options) {
    const auto seed = whole_number<std::uint64_t>(options.seed);
    if (!seed) {
        throw Error(
            fmt::format("--seed {}: expected a whole number from 0 to 2^64 - 1", options.seed));
    }
    if (!(options.device.timeout >= 0)) {
        throw Error("--timeout: expected a number of seconds, or 0 for no limit");
    }
    std::vector<Policy> policies;
    std::ranges::transform(options.policies, std::back_inserter(policies), load_policy);
    return {.oracle = options.oracle == name(Oracle::fd) ? Oracle::fd : Oracle::precise,
            .order = options.order,
            .seed = *seed,
            .policy = combined(policies),
            .spell_policies = [](std::span<const std::string> names) {
                return policy_flags(names).substr(1);
            }};
}

reports::Run describe_run(const RunOptions& options, const CheckOptions& checking) {
    return {.version = version,
            .specs = options.specs,
            .selection = {options.filters, options.cases, options.tags,
                          parse_dtypes(options.dtypes), options.order},
            .seed = checking.seed,
            .oracle = checking.oracle,
            .policy = options.policies.empty() ? "" : policy_text(checking.policy),
            .strict = options.strict,
            .shard =
                options.shard.empty() ? std::nullopt : std::optional(parse_shard(options.shard))};
}

} // namespace gradcheck::cli
