#include "checker/verdict/rules.hpp"

#include <algorithm>

namespace gradcheck {

Record memory_rule(std::span<const Violation> violations, std::span<const Slot> judged) {
    Record found;
    for (const Violation& violation : violations) {
        auto slot = std::ranges::find(judged, violation.tensor, &Slot::name);
        if (slot == judged.end()) {
            slot = std::ranges::find_if(
                judged, [&](const Slot& it) { return it.order >= violation.order; });
        }
        found.push_back({.kind = Evidence::Kind::fault,
                         .tensor = slot == judged.end() ? "" : slot->name,
                         .message = violation.message,
                         .rule = Rule::memory,
                         .finding = Finding{violation.kind, violation.message}});
    }
    return found;
}

} // namespace gradcheck
