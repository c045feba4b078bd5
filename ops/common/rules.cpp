#include "ops/common/limits.hpp"

#include <gradcheck/rules.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace gradcheck {
namespace {

[[noreturn]] void refuse(Refusal refusal, const Call& call, std::string_view attribute,
                         const std::string& expected) {
    throw RuleError(refusal, fmt::format("attrs.{}", attribute),
                    fmt::format("{} needs '{}' to be {}, but it is {}", call.op, attribute,
                                expected, to_string(call.attr(attribute))));
}

void set(Call& call, std::string_view attribute, Value value) {
    call.attrs[std::string(attribute)] = std::move(value);
}

Index wrapped(const Call& call, std::string_view attribute, Index axis, std::size_t rank) {
    const Index count = std::max<Index>(static_cast<Index>(rank), 1);
    if (axis < -count || axis >= count) {
        refuse(Refusal::shape, call, attribute,
               fmt::format("from {} to {} for a tensor of rank {}", -count, count - 1, rank));
    }
    return axis < 0 ? axis + count : axis;
}

void require_steps(const Call& call, std::string_view attribute, const Shape& steps, Index least) {
    if (std::any_of(steps.begin(), steps.end(),
                    [=](Index step) { return step < least || step > largest_step; })) {
        refuse_value(call, attribute, fmt::format("from {} to {}", least, largest_step));
    }
}

} // namespace

void refuse_value(const Call& call, std::string_view attribute, const std::string& expected) {
    refuse(Refusal::value, call, attribute, expected);
}

void refuse_shape(const Call& call, std::string_view input, const std::string& expected) {
    const Operand& operand = call.inputs[*call.find_input(input)];
    throw RuleError(Refusal::shape, "inputs." + operand.port,
                    fmt::format("{} needs '{}' to have {}, but its shape is {}", call.op,
                                operand.name, expected, to_string(operand.shape)));
}

void require_rank(const Call& call, std::string_view input, std::size_t least, std::size_t most) {
    if (const std::size_t rank = call.shape(input).size(); rank < least || rank > most) {
        refuse_shape(call, input,
                     least == most ? fmt::format("rank {}", least)
                                   : fmt::format("rank {} to {}", least, most));
    }
}

void require_shape(const Call& call, std::string_view input, const Shape& shape) {
    if (call.has(input) && call.shape(input) != shape) {
        refuse_shape(call, input, "shape " + to_string(shape));
    }
}

Shape broadcast_inputs(const Call& call, std::initializer_list<std::string_view> inputs) {
    Shape common;
    for (const std::string_view input : inputs) {
        try {
            common = broadcast_shape(common, call.shape(input));
        } catch (const Error&) {
            refuse_shape(call, input, "a shape that broadcasts with " + to_string(common));
        }
    }
    return common;
}

double number_within(const Call& call, std::string_view attribute, double least, double most) {
    const double number = call.attr(attribute).number();
    if (!(number >= least && number <= most)) {
        refuse_value(call, attribute,
                     most < largest_number     ? fmt::format("from {} to {}", least, most)
                     : least > -largest_number ? fmt::format("finite and at least {}", least)
                                               : "finite");
    }
    return number;
}

Index resolve_axis(Call& call, std::string_view attribute, std::size_t rank) {
    const Index axis = wrapped(call, attribute, call.attr(attribute).integer(), rank);
    set(call, attribute, axis);
    return axis;
}

Shape resolve_axes(Call& call, std::string_view attribute, std::size_t rank) {
    Shape axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    if (!call.attr(attribute).is_null()) {
        axes.clear();
        for (const Index given : call.attr(attribute).integers()) {
            const Index axis = wrapped(call, attribute, given, rank);
            if (std::count(axes.begin(), axes.end(), axis) > 0) {
                refuse(Refusal::shape, call, attribute, "a list without repeats");
            }
            axes.push_back(axis);
        }
        if (axes.empty() && rank > 0) {
            refuse_value(call, attribute, "a list of at least one axis");
        }
    }
    axes.resize(std::min(axes.size(), rank));
    set(call, attribute, axes);
    return axes;
}

Shape resolve_per_axis(Call& call, std::string_view attribute, std::size_t axes, Index least) {
    Shape steps = call.attr(attribute).integers();
    if (steps.size() != 1 && steps.size() != axes) {
        refuse_value(call, attribute, fmt::format("one integer or a list of {}", axes));
    }
    require_steps(call, attribute, steps, least);
    steps.resize(axes, Index{steps[0]});
    set(call, attribute, steps);
    return steps;
}

Shape resolve_pairs(Call& call, std::string_view attribute, std::size_t axes, Index least) {
    const Value& given = call.attr(attribute);
    const Shape amounts = given.integers();
    const bool nested =
        given.is<Value::List>() && !amounts.empty() && given.list()[0].is<Value::List>();
    if (amounts.size() != 2 * axes && (nested || (amounts.size() != 1 && amounts.size() != axes))) {
        refuse_value(call, attribute,
                     fmt::format("1, {0} or {1} integers, or {0} pairs", axes, 2 * axes));
    }
    require_steps(call, attribute, amounts, least);
    Shape sides;
    Value::List pairs;
    for (std::size_t side = 0; side < 2 * axes; side += 2) {
        const Shape pair{amounts[side * amounts.size() / (2 * axes)],
                         amounts[(side + 1) * amounts.size() / (2 * axes)]};
        sides.insert(sides.end(), pair.begin(), pair.end());
        pairs.emplace_back(pair);
    }
    set(call, attribute, pairs);
    return sides;
}

Operand& add_output(Call& call, Shape shape, const std::string& name) {
    const std::string port = name.substr(0, name.find('['));
    return call.outputs.emplace_back(
        Operand{name, port, port != name, call.dtype, std::move(shape)});
}

} // namespace gradcheck
