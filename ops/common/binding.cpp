#include "ops/common/binding.hpp"

#include "base/core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace gradcheck {
namespace {

/// Of one tensor: beyond any memory, and far from overflowing a count of bytes.
constexpr double most_elements = 0x1p40;

bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

void require_type(const OpInfo& info, const Port& port, const Operand& operand) {
    const bool floating = is_floating(operand.dtype);
    const bool boolean = operand.dtype == DType::boolean;
    const auto [right, expected] =
        std::array{
            std::pair(floating, "floating-point"),
            std::pair(is_integer(operand.dtype), "int32 or int64 (give it a \"dtype\")"),
            std::pair(boolean, "bool (give it a \"dtype\")"),
            std::pair(floating || boolean, "floating-point or bool"),
        }
            .at(static_cast<std::size_t>(port.type));
    const std::string key = "inputs." + port.name;
    if (!right) {
        throw RuleError(Refusal::type, key,
                        fmt::format("{} needs '{}' to be {}, but it is {}", info.name, operand.name,
                                    expected, floating ? "floating-point" : name(operand.dtype)));
    }
    if (operand.in_list != port.list) {
        throw RuleError(Refusal::type, key,
                        fmt::format("{} needs '{}' to be {}", info.name, port.name,
                                    port.list ? "a list of tensors" : "one tensor, not a list"));
    }
}

/// The integers of an attribute that is given as a tensor or as a list of one-element tensors.
Value attribute_from(const OpInfo& info, const Attribute& attribute,
                     std::span<const Argument> arguments) {
    // Twice the longest that an attribute needs, which is a pair of paddings for each axis.
    constexpr Index most_values = 4 * max_rank;
    Shape integers;
    for (const auto& [operand, spec, value] : arguments) {
        const std::string key = "inputs." + attribute.name;
        const std::string subject =
            fmt::format("as a tensor, the attribute '{}' of {} needs", attribute.name, info.name);
        if (!is_integer(operand.dtype)) {
            throw RuleError(Refusal::type, key, subject + " dtype int32 or int64");
        }
        const Index count = element_count(operand.shape);
        if (operand.in_list ? count != 1 : count > most_values) {
            throw RuleError(Refusal::shape, key,
                            fmt::format("{} {}, but has {}", subject,
                                        operand.in_list ? "one element in each tensor of its list"
                                                        : "few elements",
                                        count));
        }
        const bool given = spec != nullptr && spec->source == TensorSpec::Source::given;
        if (!given && (spec == nullptr || spec->source != TensorSpec::Source::constant)) {
            throw Error(subject + " \"values\", \"file\" or \"constant\"");
        }
        for (Index i = 0; i < count; ++i) {
            // Within 2^62, the conversion to 64 bits is defined.
            integers.push_back(static_cast<Index>(
                std::clamp(given ? spec->values.at(i) : spec->first, -0x1p62, 0x1p62)));
        }
    }
    return attribute.type == Attribute::Type::integer && integers.size() == 1 ? Value(integers[0])
                                                                              : Value(integers);
}

void require_indices_in_range(const Call& call, const Operand& operand, const TensorSpec& spec) {
    using enum TensorSpec::Source;
    const Domain& range = operand.domain;
    const auto require = [&](double index) {
        if (!(index >= range.low && index < range.high) &&
            !(range.also && index == static_cast<double>(*range.also))) {
            throw RuleError(Refusal::value, "inputs." + operand.port,
                            fmt::format("{} needs '{}' to lie in [{}, {}), but it may hold {}",
                                        call.op, operand.name, range.low, range.high, index));
        }
    };
    if (element_count(operand.shape) == 0) {
        return;
    }
    if (spec.source == given) {
        for (const double index : spec.values.values()) {
            require(index);
        }
    } else if (spec.source == domain || spec.source == constant) {
        require(spec.source == domain ? range.low : spec.first);
    } else if (spec.source == normal) {
        throw Error(fmt::format("'{}' holds indices, so it cannot be \"normal\"", operand.name));
    } else {
        require(spec.first);
        require(spec.source == randint ? spec.second - 1 : spec.second);
        if (range.also && spec.first < range.low && spec.second > spec.first + 1) {
            require(spec.first + 1);
        }
    }
}

} // namespace

std::string member_name(const std::string& port, bool in_list, std::size_t position) {
    return in_list ? fmt::format("{}[{}]", port, position) : port;
}

void require_within_limits(const Operand& operand, const std::string& key) {
    if (operand.shape.size() > max_rank) {
        throw RuleError(Refusal::shape, key,
                        fmt::format("'{}' has rank {}, past the limit of {}", operand.name,
                                    operand.shape.size(), max_rank));
    }
    double count = 1;
    for (const Index size : operand.shape) {
        count *= static_cast<double>(std::max<Index>(size, 1));
    }
    if (count > most_elements) {
        throw RuleError(Refusal::shape, key,
                        fmt::format("'{}' would have shape {}, past the limit of 2^40 elements",
                                    operand.name, to_string(operand.shape)));
    }
}

Call bind_op(const std::shared_ptr<const Op>& op, DType dtype, int order,
             std::vector<Argument>& arguments, Attrs attrs) {
    const OpInfo& info = op->info();
    std::vector<Argument> ordered;
    std::vector<std::string> known;
    const auto take = [&](const std::string& port) {
        const std::size_t first = ordered.size();
        std::copy_if(arguments.begin(), arguments.end(), std::back_inserter(ordered),
                     [&](const Argument& argument) { return argument.operand.port == port; });
        known.push_back(port);
        return std::span(ordered).subspan(first);
    };
    const Port* missing = nullptr;
    for (const Port& port : info.inputs) {
        const std::span members = take(port.name);
        missing = members.empty() && !port.optional && missing == nullptr ? &port : missing;
        for (Argument& member : members) {
            require_type(info, port, member.operand);
            member.operand.domain = port.domain;
        }
    }
    const std::string ports = join(known);
    for (const Attribute& attribute : info.attributes) {
        if (attribute.type < Attribute::Type::integers &&
            attribute.type != Attribute::Type::integer) {
            continue;
        }
        const std::span members = take(attribute.name);
        for (Argument& member : members) {
            member.operand.role = Operand::Role::attribute;
        }
        if (!members.empty()) {
            attrs[attribute.name] = attribute_from(info, attribute, members);
        }
    }
    for (const Argument& argument : arguments) {
        if (const std::string& port = argument.operand.port;
            std::count(known.begin(), known.end(), port) == 0) {
            throw Error(fmt::format("{} has no input '{}' (it has {}){}", info.name, port, ports,
                                    suggestion(port, known)));
        }
    }
    if (missing != nullptr) {
        throw Error(fmt::format("{} needs the input '{}'", info.name, missing->name));
    }
    arguments = std::move(ordered);

    Call call{info.name, op, dtype, 0, typed_attributes(info, attrs)};
    for (const Argument& argument : arguments) {
        call.inputs.push_back(argument.operand);
        call.order = argument.operand.differentiated ? order : call.order;
    }
    op->resolve(call);
    const bool any = std::any_of(call.inputs.begin(), call.inputs.end(),
                                 [](const Operand& input) { return input.differentiated; });
    for (Operand& output : call.outputs) {
        require_within_limits(output, "inputs");
        output.differentiated = any && output.role == Operand::Role::data;
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const Operand& input = call.inputs[i];
        if (input.role == Operand::Role::data && is_integer(input.dtype) &&
            arguments[i].spec != nullptr) {
            require_indices_in_range(call, input, *arguments[i].spec);
        }
    }
    return call;
}

} // namespace gradcheck
