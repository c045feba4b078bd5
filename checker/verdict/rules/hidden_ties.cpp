#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gradcheck {
namespace {

/// An element of a gradient that has a range of right values.
struct Free {
    const Slot* slot;
    Index position;
    double got;
    double even;     ///< What equal shares give.
    double distance; ///< Of `got` from that; 0 if rounding explains it.
    double rounding; ///< What that may cost, whichever the shares.
};

std::vector<Free> free_elements(const Ties& ties, const Frame& got) {
    std::vector<Free> found;
    for (std::size_t n = 0; n < ties.even.size(); ++n) {
        const Slot& slot = ties.even[n].slot;
        const Plane zeros = or_zeros(nullptr, element_count(slot.shape));
        const ElementBounds even(ties.even[n], zeros);
        const ElementBounds largest(ties.largest[n], zeros);
        for (Index i = 0; got[slot] && i < std::ssize(ties.even[n].bounds->slack); ++i) {
            const double value = got[slot].at(i);
            const double distance = value - even.v[i];
            const double noise = 2 * even.e[i] + ulp(even.format, even.v[i]);
            if (even.k[i] > 0 && is_finite(distance)) {
                found.push_back(
                    {&slot, i, value, even.v[i], std::abs(distance) > noise ? distance : 0,
                     std::max(even.allowed(i), largest.allowed(i)) + ulp(even.format, value) / 2});
            }
        }
    }
    return found;
}

/// How far <g, v> lies from the middle of its range, over how far it may. NaN if that is unknown.
double range_used(const Ties& ties, const Frame& got, std::span<const Free> elements,
                  const std::function<double(const Free&)>& direction_of) {
    Tensors directions(got.inputs.size());
    for (const Acceptable& tensor : ties.even) {
        directions[tensor.slot.operand] = Tensor::filled(DType::fp64, tensor.slot.shape, 0);
    }
    DoubleDouble projection;
    double rounding = 0;
    for (const Free& element : elements) {
        if (const double v = direction_of(element); v != 0) {
            directions[element.slot->operand].set(element.position, v);
            projection += DoubleDouble(element.got) * DoubleDouble(v);
            rounding += std::abs(v) * element.rounding;
        }
    }
    const Ties::Range range = ties.along(directions);
    const double excess = std::abs((projection - range.middle).high);
    return is_finite(excess + range.radius + rounding)
               ? excess / (range.radius + rounding + 0x1p-1022)
               : not_a_number;
}

} // namespace

Record hidden_tie_rule(const Ties& ties, const Frame& got) {
    const std::vector<Free> elements = ties.along ? free_elements(ties, got) : std::vector<Free>();
    const auto farthest = std::ranges::max_element(
        elements, {}, [](const Free& it) { return std::abs(it.distance); });
    if (farthest == elements.end() || farthest->distance == 0) {
        return {};
    }
    // Along the gradient's own departure from equal shares; then moving tied inputs together.
    double used = range_used(ties, got, elements, [&](const Free& it) {
        return it.distance / std::abs(farthest->distance);
    });
    if (used <= 1) {
        used = range_used(ties, got, elements, [](const Free& it) {
            return it.even > 0 ? 1 : it.even < 0 ? -1 : 0;
        });
    }
    const Slot& slot = *farthest->slot;
    if (std::isnan(used)) {
        return {{Evidence::Kind::doubt, slot.name,
                 "a NaN or an infinity in the graph hides whether the gradients of its tied maxima "
                 "add up"}};
    }
    if (used <= 1) {
        return {};
    }
    const Index failed = std::ranges::count(elements, &slot, &Free::slot);
    return {
        {.kind = Evidence::Kind::fault,
         .tensor = slot.name,
         .message = fmt::format("no way to share the gradients of the graph's tied maxima gives "
                                "these {} elements together; the farthest from equal shares is "
                                "at {}",
                                failed, to_string(unravel(farthest->position, slot.shape))),
         .rule = Rule::tie,
         .ranking = Ranking{.failed = failed}}};
}

} // namespace gradcheck
