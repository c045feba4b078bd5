#include "checker/verdict/rules/non_finite.hpp"

namespace gradcheck {

Mismatches sort_mismatches(const Acceptable& acceptable, const Tensor& got,
                           std::span<const Index> positions) {
    if (!acceptable.leeway || positions.empty()) {
        return {.wrong = {positions.begin(), positions.end()}};
    }
    Mismatches sorted;
    std::vector<Leeway> leeway = acceptable.leeway(positions);
    for (std::size_t n = 0; n < positions.size(); ++n) {
        const double value = got.at(positions[n]);
        if (leeway[n].reads_overflow && std::isinf(value) &&
            value * entry(acceptable.bounds->value, positions[n]) > 0) {
            ++sorted.overflowed;
        } else if (const char* reason = leeway[n].about(kind_of(value))) {
            sorted.reason = sorted.undecided++ == 0 ? reason : sorted.reason;
        } else {
            sorted.wrong.push_back(positions[n]);
        }
    }
    return sorted;
}

} // namespace gradcheck
