#include "spec/policies.hpp"

#include "base/core/gpus.hpp"
#include "base/core/text.hpp"
#include "spec/shipped.hpp"

#include <gradcheck/spec.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace gradcheck {
namespace spec {
namespace {

using Type = Field::Type;

const Words tier_names{"strict", "saved", "eager", "split"};
const Words overflow_names{"either", "nan", "saturate"};
const Words kink_names{"either", "as_reference"};
const Words core_names{"none", "v100", "a100", "ada", "h100", "b200", "any_gpu"};
const Words preset_names{"strict", "saved", "eager",   "split", "v100",      "a100",    "ada",
                         "h100",   "b200",  "any_gpu", "tf32",  "fast_math", "pytorch", "paddle"};
const Words selector_keys{"dtypes", "ops", "orders"};
const Words setting_keys{
    "tier",         "accumulator",   "truncate_every", "operand_bits", "flush_to_zero",
    "flush_inputs", "library_error", "exact_probes",   "fp8_overflow", "kinks",
    "tensor_cores", "fast_math",     "atol",           "rtol",         "ulp"};
const Words policy_keys{"$schema", "kind", "version", "name", "description", "rules"};

PolicyRule plain(DType dtype, std::vector<int> orders, double atol, double rtol) {
    return {.dtypes = {dtype}, .orders = std::move(orders), .tolerance = Tolerance{atol, rtol}};
}

double non_negative(const Field& field) {
    if (field.number() < 0) {
        field.expected("a number that is not negative");
    }
    return field.number();
}

void read_selector(const Field& field, PolicyRule& rule) {
    if (field.items().empty()) {
        field.fail("an empty list selects nothing; leave the key out to select all");
    }
    for (const Field& item : field.items()) {
        if (field.key() == "dtypes") {
            rule.dtypes.push_back(item.working_dtype());
        } else if (field.key() == "ops") {
            rule.ops.push_back(item.text());
        } else {
            rule.orders.push_back(static_cast<int>(item.integer(0, 2)));
        }
    }
}

void read_setting(const Field& field, PolicyRule& rule) {
    const std::string& key = field.key();
    if (key == "tier") {
        rule.tier = static_cast<Tier>(field.choice("tier", tier_names));
    } else if (key == "accumulator") {
        rule.accumulator = field.working_dtype();
    } else if (key == "truncate_every") {
        rule.truncate_every = field.integer(0, 1 << 20);
    } else if (key == "operand_bits") {
        rule.operand_bits = field.integer(0, format_of(DType::fp64).bits);
    } else if (key == "flush_to_zero") {
        rule.flush_to_zero = field.flag();
    } else if (key == "flush_inputs") {
        rule.flush_inputs = field.flag();
    } else if (key == "library_error") {
        rule.library_error = non_negative(field);
    } else if (key == "exact_probes") {
        rule.exact_probes = field.flag();
    } else if (key == "fp8_overflow") {
        rule.fp8_overflow = static_cast<Overflow>(field.choice("overflow", overflow_names));
    } else if (key == "kinks") {
        rule.kinks = static_cast<Kinks>(field.choice("convention", kink_names));
    } else if (key == "tensor_cores") {
        rule.tensor_cores = static_cast<TensorCores>(field.choice("GPU", core_names));
    } else if (key == "fast_math") {
        rule.fast_math = field.flag();
    } else {
        Tolerance& plain = rule.tolerance ? *rule.tolerance : rule.tolerance.emplace();
        (key == "atol" ? plain.atol : key == "rtol" ? plain.rtol : plain.ulp) = non_negative(field);
    }
}

/// Adds the rule that an object holds beside `other_keys`, if it holds one.
void read_rule(const Field& object, Words other_keys, Policy& policy) {
    other_keys.insert(other_keys.end(), selector_keys.begin(), selector_keys.end());
    other_keys.insert(other_keys.end(), setting_keys.begin(), setting_keys.end());
    const bool keys_known = object.allow_keys(other_keys);
    PolicyRule rule;
    const auto read_each = [&](const Words& keys, auto read) {
        return std::count_if(keys.begin(), keys.end(), [&](const std::string& key) {
            const auto field = object.find(key);
            object.document().attempt([&] { field ? read(*field, rule) : void(); });
            return field.has_value();
        });
    };
    const bool selects = read_each(selector_keys, read_selector) > 0;
    const bool sets = read_each(setting_keys, read_setting) > 0;
    if (rule.tier && rule.tolerance) {
        object.fail("a rule sets a tier or a plain tolerance, not both");
    }
    if (selects && !sets && keys_known) {
        object.fail("the rule sets nothing; add one of " + join(setting_keys));
    }
    if (sets) {
        policy.rules.push_back(std::move(rule));
    }
}

void read_rules(const Field& list, Policy& policy) {
    for (const Field& item : list.items()) {
        list.document().attempt([&] {
            if (item.is(Type::text)) {
                std::ranges::copy(read_policy(item, "").rules, std::back_inserter(policy.rules));
            } else {
                read_rule(item, {"description"}, policy);
            }
        });
    }
}

} // namespace

std::optional<Policy> preset(std::string_view name) {
    using enum DType;
    if (const auto tier = parse_tier(name)) {
        return tier_policy(*tier);
    }
    for (const TensorCores cores : std::span(every_tensor_cores).subspan(1)) {
        if (lower_case(name) == gradcheck::name(cores)) {
            return Policy{lower_case(name),
                          {{.dtypes = {fp32, fp16, bf16}, .tensor_cores = cores}}};
        }
    }
    if (lower_case(name) == "tf32") {
        return Policy{"tf32", {{.dtypes = {fp32}, .operand_bits = tf32_bits}}};
    }
    if (lower_case(name) == "fast_math") {
        return Policy{"fast_math", {{.dtypes = {fp32, fp16, bf16}, .fast_math = true}}};
    }
    if (lower_case(name) == "pytorch") { // torch.testing.assert_close
        return Policy{"pytorch",
                      {plain(fp64, {}, 1e-7, 1e-7), plain(fp32, {}, 1e-5, 1.3e-6),
                       plain(fp16, {}, 1e-5, 1e-3), plain(bf16, {}, 1e-5, 1.6e-2)}};
    }
    if (lower_case(name) == "paddle") { // OpTest.check_output, then OpTest.check_grad
        return Policy{"paddle",
                      {plain(fp64, {0}, 0, 1e-5), plain(fp32, {0}, 1e-5, 1e-5),
                       plain(fp16, {0}, 1e-3, 1e-3), plain(bf16, {}, 1e-2, 1e-2),
                       plain(fp64, {}, 1e-10, 1e-7), plain(fp32, {}, 1e-5, 5e-3),
                       plain(fp16, {}, 1e-3, 5e-3)}};
    }
    return std::nullopt;
}

Policy read_policy(const Field& field, const std::string& name) {
    if (field.is(Type::text)) {
        return *preset(preset_names[field.choice("policy", preset_names)]);
    }
    Policy policy{name};
    if (field.is(Type::list)) {
        read_rules(field, policy);
        return policy;
    }
    if (!field.is(Type::object)) {
        field.expected("a policy's name, a rule or a list of them");
    }
    if (const auto kind = field.find("kind"); kind && kind->text() != "policy") {
        kind->expected("'policy'");
    }
    if (field.find("cases")) {
        field.fail("this is a spec, not a policy");
    }
    check_version(field);
    if (const auto rules = field.find("rules")) {
        field.document().attempt([&] { read_rules(*rules, policy); });
    }
    // A rule at the top is for what the listed ones leave.
    field.document().attempt([&] { read_rule(field, policy_keys, policy); });
    if (const auto written = field.find("name")) {
        policy.name = written->text();
    }
    return policy;
}

} // namespace spec

Policy parse_policy(std::string_view json, const std::string& origin) {
    spec::Document document(json, origin);
    Policy policy;
    document.attempt([&] { policy = spec::read_policy(document.root(), origin); });
    document.finish();
    return policy;
}

Policy load_policy(const std::string& name_or_file) {
    if (auto policy = spec::preset(name_or_file)) {
        return std::move(*policy);
    }
    const std::string path = spec::locate(name_or_file);
    if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
        throw Error(fmt::format("the policy {} is neither a file nor one of {}{}",
                                spec::quote(name_or_file), join(spec::preset_names),
                                suggestion(name_or_file, spec::preset_names)));
    }
    return parse_policy(spec::read_text(path), name_or_file);
}

} // namespace gradcheck
