#include "checker/verdict/evidence.hpp"

#include <algorithm>

namespace gradcheck {

std::string_view name(Rule rule) {
    constexpr std::array names{"non_finite", "element", "bias",      "noise", "exact_probe",
                               "tie",        "draw",    "direction", "width", "wider_run",
                               "memory",     "strides", "repeat"};
    return names.at(static_cast<std::size_t>(rule));
}

void append(Record& record, Record more) { std::ranges::move(more, std::back_inserter(record)); }

bool has_fault(const Record& record, std::string_view tensor) {
    return std::ranges::any_of(record, [tensor](const Evidence& it) {
        return it.kind == Evidence::Kind::fault && (tensor.empty() || it.tensor == tensor);
    });
}

Record undecided_elements(const Record& record) {
    Record omissions;
    for (const Evidence& it : record) {
        if (it.kind == Evidence::Kind::doubt && it.ranking) {
            omissions.push_back(
                {Evidence::Kind::omission, "", "part of " + it.tensor + " (" + it.message + ")"});
        }
    }
    return omissions;
}

Record from_further_run(Record found, const std::string& context, std::optional<Rule> rule) {
    using enum Evidence::Kind;
    std::erase_if(found, [](const Evidence& it) {
        return it.kind != fault && it.kind != crash && it.kind != checker_error && !it.finding &&
               !(it.kind == omission && it.tensor.empty());
    });
    for (Evidence& it : found) {
        it.draw = Evidence::further;
        it.rule = rule.value_or(it.rule);
        if (it.kind != remark) {
            it.message.insert(0, context);
        }
    }
    return found;
}

} // namespace gradcheck
